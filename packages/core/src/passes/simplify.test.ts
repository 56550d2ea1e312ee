import { describe, expect, test } from 'vitest';
import * as s from '../index.js';
import { checked, checkOnRandomGraphs, graphFor, opsAfter, tensor } from '../testing/graphs.js';
import { simplify } from './simplify.js';

const x = tensor([2, 3, 4]);
const casts = (from, ...dtypes) => dtypes.reduce((y, dtype) => s.cast(y, dtype), tensor([5], from));

test.each([
  ['transposes that cancel', s.transpose(s.transpose(x, [1, 2, 0]), [2, 0, 1]), []],
  ['transposes that merge', s.transpose(s.transpose(x, [1, 2, 0]), [1, 0, 2]), ['transpose']],
  ['a transpose of size-1 axes', s.transpose(tensor([3, 1, 4]), [1, 0, 2]), []],
  ['a real transpose beside a size-1 axis', s.transpose(tensor([3, 1, 4]), [2, 1, 0]), ['transpose']],
  ['broadcasts that merge', s.broadcastTo(s.broadcastTo(tensor([4]), [3, 4]), x.shape), ['broadcast']],
  ['a broadcast into an op', s.add(x, s.broadcastTo(tensor([4]), x.shape)), ['add']],
  ['an op on a broadcast', s.exp(s.broadcastTo(tensor([4]), x.shape)), ['exp', 'broadcast']],
  ['a contraction with ones', s.mul(s.reshape(s.full([24], 1, 'float32'), x.shape), x), []],
  ['a contraction with more ones', s.mul(tensor([4]), s.full(x.shape, 1, 'float32')), ['broadcast']],
  ['a square written as a power', s.pow(x, 2), ['mul']],
  ['a power of two', s.pow(2, x), ['pow']],
  ['a sum with zero, which loses the sign of −0', s.add(x, 0), ['add']],
  ['a slice within one part', s.narrow(s.concat([x, s.exp(x), x], 1), 1, 5, 2, -2), ['exp', 'slice']],
  ['a slice across two parts', s.narrow(s.concat([x, s.exp(x)], 1), 1, 3, 2, -1), ['exp', 'concat', 'slice']],
  ['a softmax', s.softmax(x), ['max', 'sub', 'exp', 'sum', 'div', 'mul']],
  ['powers whose total may be tiny', ((e) => s.div(e, s.sum(e, [2], true)))(s.exp(x)), ['exp', 'sum', 'div']],
  ['a cast out and back', casts('float16', 'float32', 'float16'), []],
  ['a cast that rounds', casts('float32', 'float16', 'float32'), ['cast', 'cast']],
  ['a cast between the 16-bit types', casts('float16', 'bfloat16', 'float16'), ['cast', 'cast']],
  ['a cast through an integer', casts('float32', 'int64', 'float32'), ['cast', 'cast']],
])('%s', (_, y, ops) => {
  expect(opsAfter(simplify, y)).toEqual(ops);
});

describe('a pad before a convolution', () => {
  const [image, filter] = [tensor([1, 6, 2]), tensor([3, 3, 2])];

  test('moves into it, and into its filter gradient', () => {
    const padded = s.padAxis(image, 1, 1, 2);
    const y = s.conv(padded, filter, { pads: [[1, 0]] });
    const { outputs } = checked(simplify, graphFor(y, s.convFilter(padded, tensor([1, 7, 3]), filter.shape)));
    expect(outputs.map(({ op, inputs }) => [op.pads, inputs[0] === image])).toEqual([
      [[[2, 2]], true],
      [[[1, 2]], true],
    ]);
  });

  test.each([
    ['is not zeros', s.padAxis(image, 1, 1, 1, 5)],
    ['is of the batch', s.padAxis(image, 0, 1, 0)],
    ['is of the channels', s.padAxis(tensor([1, 6, 1]), 2, 0, 1)],
    ['is wider than the window', s.padAxis(image, 1, 3, 0)],
  ])('stays if it %s', (_, padded) => {
    expect(opsAfter(simplify, s.conv(padded, filter))).toEqual(['pad', 'conv']);
  });
});

describe('a transpose before a matmul', () => {
  const cube = tensor([3, 3, 3]);

  test.each([{}, { transposeA: true }, { transposeB: true }])('moves into it, given %j', (options) => {
    const [a, b] = [cube, tensor(cube.shape)].map((y) => s.transpose(y, [0, 2, 1]));
    expect(opsAfter(simplify, s.matmul(a, b, options))).toEqual(['matmul']);
  });

  test.each([
    ['moves the batch', s.transpose(cube, [1, 0, 2])],
    ['moves all axes', s.transpose(cube, [1, 2, 0])],
    ['is reshaped into other matrices', s.reshape(s.transpose(tensor([9, 3]), [1, 0]), cube.shape)],
  ])('stays if it %s', (_, a) => {
    expect(opsAfter(simplify, s.matmul(a, cube))).toEqual(['transpose', 'matmul']);
  });
});

test('changes no result of random graphs', () => checkOnRandomGraphs(simplify));
