import { expect, it } from 'vitest';
import { fixed, floats, longs, noise, tensor } from '../testing/models.js';
import { expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

const OPS = 'Sum Mean Prod Max Min L1 L2 SumSquare LogSum LogSumExp'.split(' ').map((name) => `Reduce${name}`);

it.for(OPS)('%s matches, with axes as an input or an attribute', async (op) => {
  const x = noise([2, 3, 4], { low: 0.5, high: 1.5 });
  await expectOpParity(op, [x]);
  await expectOpParity(op, [x, fixed(longs([-1, 0]))], { keepdims: 0 });
  await expectOpParity(op, [x, longs([1])]);
  await expectOpParity(op, [x], { axes: [1, 2], keepdims: 0 }, { opset: 11 });
});

it('reduces nothing under noop_with_empty_axes', () =>
  expectOpParity('ReduceSum', [noise([2, 3]), fixed(longs([]))], { noop_with_empty_axes: 1 }));

it('reduces an empty axis', () => expectOpParity('ReduceSum', [floats([], [2, 0]), fixed(longs([1]))]));

it('truncates the mean of integers', () => expectOpParity('ReduceMean', [tensor('int32', [-7, 2, 1])]));

it.for(['ArgMax', 'ArgMin'])('%s matches, ties included', async (op) => {
  const x = floats([1, 3, 3, 1, 2, 2, 0, 0], [2, 4]);
  for (const attributes of [{}, { axis: -1, keepdims: 0 }, { axis: 1, select_last_index: 1 }]) {
    await expectOpParity(op, [x], attributes);
  }
});

it('sums integers exactly', async () => {
  expect(numbersOf(await runOp('ReduceSum', [longs([2n ** 60n, 1, 2])]))).toEqual([2n ** 60n + 3n]);
});

it('keeps infinities through ReduceLogSumExp', async () => {
  const x = floats([-Infinity, -Infinity, Infinity, 1, 1000, -Infinity], [3, 2]);
  expect(numbersOf(await runOp('ReduceLogSumExp', [x, fixed(longs([1]))]))).toEqual([-Infinity, Infinity, 1000]);
});

it.for(['Mean', 'Sum', 'Prod', 'Max', 'Min', 'L1', 'L2', 'LogSum', 'LogSumExp', 'SumSquare'])(
  'Reduce%s matches over an empty axis',
  (name) => expectOpParity(`Reduce${name}`, [noise([2, 0, 3]), fixed(longs([1]))]),
);
