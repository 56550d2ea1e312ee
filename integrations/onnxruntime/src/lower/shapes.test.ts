import { expect, it } from 'vitest';
import { fixed, floats, longs, noise, tensor } from '../testing/models.js';
import { expectOpParity, runOp } from '../testing/sessions.js';

const x = noise([2, 1, 3, 4]);

it.for([
  ['Identity', 'a tensor', [x]],
  ['Dropout', 'inference', [x, fixed(floats([0.5], [])), fixed(tensor('bool', [0], []))]],
  ['Dropout', 'its mask', [x], {}, { outputs: ['y', 'mask'] }],
  ['Shape', 'all axes', [x]],
  ['Shape', 'a range', [x], { start: -3, end: 9 }],
  ['Size', 'a tensor', [x]],
  ['ConstantOfShape', 'the default', [longs([2, 3])]],
  ['ConstantOfShape', 'a large integer', [longs([2])], { value: longs([2n ** 60n + 1n]) }],
  ['Reshape', '0 and −1', [x, fixed(longs([0, -1, 2]))]],
  ['Reshape', 'a shape that is fed', [x, longs([6, 4])]],
  ['Reshape', 'to a scalar', [noise([1, 1]), longs([])]],
  ['Reshape', 'allowzero', [floats([], [0, 3]), longs([3, 0])], { allowzero: 1 }],
  ['Flatten', 'the default', [x]],
  ['Flatten', 'axis 0', [x], { axis: 0 }],
  ['Flatten', 'after the last axis', [x], { axis: 4 }],
  ['Flatten', 'a negative axis', [x], { axis: -1 }],
  ['Squeeze', 'every axis', [noise([1, 3, 1])]],
  ['Squeeze', 'an input', [noise([1, 3, 1]), fixed(longs([-1]))]],
  ['Squeeze', 'an attribute', [noise([1, 3, 1])], { axes: [0] }, { opset: 11 }],
  ['Unsqueeze', 'unsorted axes', [x, fixed(longs([-1, 2, 0]))]],
  ['Unsqueeze', 'an attribute', [x], { axes: [1] }, { opset: 11 }],
  ['Transpose', 'the default', [x]],
  ['Transpose', 'a permutation', [x], { perm: [2, 0, 3, 1] }],
  ['Concat', 'an empty part', [x, noise([2, 1, 0, 4]), fixed(noise([2, 1, 2, 4]))], { axis: -2 }],
  ['Expand', 'both ways', [noise([3, 1]), longs([2, 1, 4])]],
  ['Tile', 'two axes', [noise([2, 3]), fixed(longs([2, 3]))]],
])('%s matches: %s', ([op, , operands, attributes, options]) => expectOpParity(op, operands, attributes, options));

it('works out −1 beside an empty batch', async () => {
  expect((await runOp('Reshape', [floats([], [0, 3, 4]), longs([0, -1])])).dims).toEqual([0, 12]);
});

it('rejects a shape of another size', async () => {
  await expect(runOp('Reshape', [x, longs([5, -1])])).rejects.toThrow(/Reshape 'y' of \[2,1,3,4\].*shape \[5,-1\]/);
});
