import { expect, test } from 'vitest';
import * as s from '../index.js';
import { checked, graphFor, tensor, weight } from '../testing/graphs.js';
import { hoistSlices } from './hoist-slices.js';

const [x, w, gain] = [tensor([2, 5, 4]), weight([4, 4]), weight([4])];
const last = (y) => s.narrow(y, 1, 4, 1);
const normed = (y) => s.mul(s.mul(y, s.rsqrt(s.mean(s.square(y), [-1], true))), gain);

/** How many rows each matmul has after the pass. */
const rowsIn = (...outputs) =>
  s
    .inOrder(checked(hoistSlices, graphFor(...outputs)).outputs)
    .flatMap(({ op, dims }) => (op.kind === 'matmul' ? dims[1] : []));

test('takes a slice through a head, a norm and a gated block with its residual', () => {
  const both = s.matmul(normed(x), weight([4, 6]));
  const gated = s.mul(s.silu(s.narrow(both, 2, 0, 3)), s.narrow(both, 2, 3, 3));
  const state = s.add(x, s.matmul(gated, weight([3, 4])));
  expect(rowsIn(last(s.matmul(normed(state), w)))).toEqual([2, 2, 2]);
});

test('takes several rows, of a batch of matrices too', () => {
  expect(rowsIn(s.narrow(s.add(s.matmul(x, w), tensor([5, 1])), 1, 1, 3))).toEqual([6]);
  expect(rowsIn(last(s.matmul(x, tensor([2, 4, 3]))))).toEqual([1]);
});

const y = s.matmul(x, w);

test.each([
  ['is an output too', [last(y), y]],
  ['is read in two windows', [last(y), s.narrow(y, 1, 0, 1)]],
  ['is sliced by its columns', [s.narrow(y, 2, 0, 1)]],
  ['is sliced in steps', [s.narrow(y, 1, 0, 2, 2)]],
  ['is summed along the axis', [last(s.sub(y, s.mean(y, [1], true)))]],
  ['is reshaped across its rows', [s.narrow(s.reshape(y, [2, 4, 5]), 1, 3, 1)]],
])('leaves a matmul that %s', (_, outputs) => {
  expect(rowsIn(...outputs)).toEqual([10]);
});

test('stops at the keys and values of an attention', () => {
  const weights = s.matmul(s.matmul(x, w), y, { transposeB: true });
  expect(rowsIn(last(s.matmul(weights, y)))).toEqual([10, 2, 1, 1]);
});
