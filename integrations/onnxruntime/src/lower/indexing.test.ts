import { expect, it } from 'vitest';
import { fixed, floats, longs, noise, single, tensor } from '../testing/models.js';
import { expectOpParity, numbersOf, onSinter } from '../testing/sessions.js';

const x = noise([4, 5, 3]);
const lists = (...values) => values.map((list) => fixed(longs(list)));
const END = 2n ** 63n - 1n;
const THREE = { outputs: ['y', 'y1', 'y2'] };

it.for([
  ['Slice', 'the leading axes', [x, ...lists([1, -3], [3, END])]],
  ['Slice', 'steps', [x, ...lists([0, 1], [9, 5], [0, -2], [3, 2])]],
  ['Slice', 'backwards', [x, ...lists([-1, 9], [-END, 1], [0, 1], [-1, -2])]],
  ['Slice', 'backwards to the largest integers', [x, ...lists([-1, 2], [END, 2 ** 31 - 1], [0, 1], [-1, -1])]],
  ['Slice', 'backwards from before the start', [x, ...lists([-100], [-200], [0], [-1])]],
  ['Slice', 'nothing', [x, ...lists([3], [1])]],
  ['Slice', 'bounds that are fed', [x, longs([1]), longs([-1]), longs([1])]],
  ['Slice', 'attributes', [x], { starts: [1], ends: [END], axes: [2] }, { opset: 9 }],
  ['Split', 'lengths', [x, ...lists([1, 0, 4])], { axis: 1 }, THREE],
  ['Split', 'a short last part', [x], { axis: 1, num_outputs: 3 }, THREE],
  ['Split', 'equal parts', [x], { axis: -1 }, { ...THREE, opset: 11 }],
  ['Gather', 'a matrix of indices', [x, longs([0, -1, 4, 2], [2, 2])], { axis: 1 }],
  ['Gather', 'a scalar index', [x, fixed(tensor('int32', [-2], []))]],
  ['Pad', 'a constant', [x, ...lists([0, 1, 2, 1, 0, 3]), fixed(floats([7], []))]],
  ['Pad', 'a constant that is fed', [x, longs([1, 2]), floats([-3], []), longs([-1])]],
  ['Pad', 'negative pads', [x, ...lists([-1, 1, 0, 1, -2, 0])]],
  ['Pad', 'a cut through the other pad', [floats([1, 2, 3, 4]), ...lists([3, -5])]],
  ['Pad', 'a cut through the other pad, at the front', [x, ...lists([0, -6, 0, 0, 3, 1]), floats([2], [])]],
  ['Pad', 'edge, after a cut', [x, ...lists([3, -1, 0, -2, 2, 0])], { mode: 'edge' }],
  ['Pad', 'reflect', [x, ...lists([0, 2, 1, 3, 0, 2])], { mode: 'reflect' }],
  ['Pad', 'edge', [x, ...lists([0, 2, 4, 3, 0, 2])], { mode: 'edge' }],
  ['Pad', 'wrap', [x, ...lists([0, 2, 1, 3, 0, 2])], { mode: 'wrap' }],
  ['Pad', 'attributes', [x], { pads: [0, 1, 0, 0, 1, 1], value: 2 }, { opset: 10 }],
])('%s matches: %s', ([op, , operands, attributes, options]) => expectOpParity(op, operands, attributes, options));

it.for([1, 5000])('reports a bad index among %i, and then works again', async (count) => {
  const rows = (last) => longs(new Array(count).fill(0).with(-1, last));
  const { model, feeds } = single('Gather', [noise([6, 4]), rows(0)]);
  const session = await onSinter(model, { strict: true });
  for (const index of [6, -7, 2n ** 32n]) {
    await expect(session.run({ ...feeds, x1: rows(index) })).rejects.toThrow(/index is out of range.*\[6,4\]/);
  }
  const { y } = await session.run({ ...feeds, x1: rows(-1) });
  expect(numbersOf(y).slice(-4)).toEqual(numbersOf(feeds.x0).slice(-4));
});
