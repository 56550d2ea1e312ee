import { expect, it } from 'vitest';
import { floats, longs, noise } from '../testing/models.js';
import { numbersOf, runOp } from '../testing/sessions.js';

const x = noise([3, 4]);

// Each index is inside the tensor's memory, so only a check of its own axis can find it.
it.for([
  ['GatherElements', [x, longs([4], [1, 1])], { axis: 1 }],
  ['GatherND', [x, longs([1, -5], [1, 2])]],
  ['ScatterElements', [x, longs([4], [1, 1]), floats([1], [1, 1])], { axis: 1 }],
  ['ScatterND', [x, longs([0, 4], [1, 2]), floats([1])]],
  ['NegativeLogLikelihoodLoss', [x, longs([4, 0, 0])]],
  ['ReverseSequence', [x, longs([4, 1, 1, 1])]],
  ['TensorScatter', [x, noise([3, 2]), longs([3, 0, 0])], { axis: 1 }],
])('%s reports an index that is out of range', async ([op, operands, attributes]) => {
  await expect(runOp(op, operands, attributes, { opset: 24 })).rejects.toThrow(/out of range|from 0 to 3|leave axis 1/);
});

it('keeps int64 exact in scatters, running sums, sorts and ranges', async () => {
  const big = 2n ** 60n;
  const run = async (...args) => numbersOf(await runOp(...args));
  expect(await run('ScatterElements', [longs([big]), longs([0, 0]), longs([1, 2])], { reduction: 'add' })).toEqual([
    big + 3n,
  ]);
  expect(await run('CumSum', [longs([big, 1]), longs([0], [])])).toEqual([big, big + 1n]);
  const smallest = [[longs([big + 1n, -(2n ** 63n), big]), longs([2])], { largest: 0 }, { outputs: ['y', 'at'] }];
  expect(await run('TopK', ...smallest)).toEqual([-(2n ** 63n), big]);
  expect(
    await run(
      'Range',
      [big + 3n, big, -2n].map((bound) => longs([bound], [])),
    ),
  ).toEqual([big + 3n, big + 1n]);
});
