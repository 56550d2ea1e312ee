import { describe, expect, test } from 'vitest';
import * as s from '../index.js';
import { checked, checkOnRandomGraphs, graphFor, opsOf, tensor, weight } from '../testing/graphs.js';
import { foldBatchNorm } from './fold-batch-norm.js';
import { hoistWeights } from './hoist-weights.js';

/** The ops that are left for each run. */
const eachRun = (...outputs) => opsOf(hoistWeights(checked(foldBatchNorm, graphFor(...outputs))).main);
const perChannel = () => weight([4]);
const normalised = (y) =>
  s.batchNorm(y, {
    mean: perChannel(),
    variance: perChannel(),
    scale: perChannel(),
    offset: perChannel(),
    epsilon: 1e-3,
  });

// Every axis has 4 elements, so that nothing but the rules tells the channels from the others.
describe.each([
  ['conv', () => s.conv(tensor([4, 4, 4]), weight([4, 1, 4]))],
  ['conv', () => s.conv(tensor([4, 4, 4]), weight([4, 1, 1]), { groups: 4 })],
  ['matmul', () => s.matmul(tensor([4, 4, 4]), weight([4, 4]))],
  ['matmul', () => s.matmul(tensor([4, 4, 4]), weight([4, 4, 4]), { transposeB: true })],
])('after %s %#', (kind, contraction) => {
  test.each([
    ['a batch norm folds', normalised, ['add']],
    ['two fold', (y) => normalised(normalised(y)), ['add']],
    ['a scale folds from either side', (y) => s.div(s.mul(perChannel(), y), perChannel()), []],
    ['a subtraction from a weight stays', (y) => s.mul(s.sub(perChannel(), y), perChannel()), ['sub', 'mul']],
    ['a division of a weight stays', (y) => s.div(perChannel(), y), ['div']],
    ['a scale of another axis stays', (y) => s.mul(y, weight([4, 1])), ['mul']],
    ['a scale that is an input stays', (y) => s.mul(y, tensor([4])), ['mul']],
    ['a scale that grows the result stays', (y) => s.mul(s.reshape(y, [64, 1]), perChannel()), ['mul']],
    ['a scale of reshaped channels stays', (y) => s.mul(s.reshape(y, [8, 8]), weight([8])), ['mul']],
    ['a scale after a ReLU stays', (y) => s.mul(s.relu(y), perChannel()), ['maximum', 'mul']],
    ['a scale of a shared result stays', (y) => s.add(s.mul(y, perChannel()), y), ['mul', 'add']],
  ])('%s', (_, follow, ops) => {
    expect(eachRun(follow(contraction()))).toEqual([kind, ...ops]);
  });

  test('folding stops at an inner value that is an output', () => {
    const inner = s.mul(contraction(), perChannel());
    expect(eachRun(inner, s.mul(inner, perChannel()))).toEqual([kind, 'mul']);
  });
});

test.each([
  ['a filter that is an input', 'float32', tensor],
  ['16-bit weights, which would be rounded again', 'float16', weight],
])('nothing folds into %s', (_, dtype, make) => {
  expect(eachRun(s.mul(s.matmul(tensor([4, 4], dtype), make([4, 4], dtype)), weight([4], dtype)))).toEqual([
    'matmul',
    'mul',
  ]);
});

describe('after a 16-bit convolution', () => {
  const contraction = () =>
    s.add(s.conv(tensor([4, 4, 4], 'float16'), weight([4, 1, 4], 'float16')), weight([4], 'float16'));
  const scaled = () => s.mul(s.cast(contraction(), 'float32'), perChannel());

  test('a batch norm folds', () => expect(eachRun(normalised(contraction()))).toEqual(['conv', 'add']));

  test.each([
    ['stays wide', (y) => y, []],
    ['ends in another type', (y) => s.cast(y, 'bfloat16'), ['cast']],
    ['passes through integers', (y) => s.cast(s.cast(y, 'int32'), 'float16'), ['cast', 'cast']],
  ])('a scale whose result %s does not', (_, follow, ops) => {
    expect(eachRun(follow(scaled()))).toEqual(['conv', 'add', 'cast', 'mul', ...ops]);
  });
});

test('changes no result of random graphs', () => checkOnRandomGraphs(foldBatchNorm));
