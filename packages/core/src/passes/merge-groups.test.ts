import { expect, test } from 'vitest';
import { adam } from '../../../cpu/src/testing/fusion-cases.js';
import * as s from '../index.js';
import { stepsOf, tensor } from '../testing/graphs.js';

const x = tensor([6, 6]);
const y = s.exp(x);
const total = s.sum(x, [1]);

test.each([
  ['an Adam update', adam(x, tensor(x.shape), tensor(x.shape), tensor(x.shape), tensor([])), 1],
  ['two readers of one input', [s.sin(x), s.cos(x)], 1],
  ['a value and its user', [y, s.reshape(s.sin(y), [36])], 1],
  ['reductions over the same axes', [total, s.max(x, [1])], 1],
  ['a reduction and its user', [total, s.log(total)], 1],
  ['readers on both sides of a contraction', [y, s.add(x, s.matmul(x, x))], 2],
  ['unrelated values', [y, s.exp(tensor(x.shape))], 2],
  ['a value and its transposed user', [y, s.sin(s.transpose(y, [1, 0]))], 2],
  ['a value and a user that reads it in both ways', [y, s.add(y, s.transpose(y, [1, 0]))], 2],
  ['reductions over other axes', [total, s.sum(x, [0])], 2],
  ['a reduction of columns and one that needs it', [s.sum(s.sub(x, s.sum(x, [0])), [0])], 2],
  ['a value and a reduction of its columns', [y, s.sum(y, [0])], 2],
  ['values with a contraction between them', [s.mul(y, s.matmul(y, y))], 3],
])('%s', (_, outputs, steps) => {
  expect(stepsOf(...outputs)).toHaveLength(steps);
});

test('many readers of one input are split among kernels of bounded size', () => {
  const steps = stepsOf(...s.axesUpTo(500).map((i) => s.add(x, i))).length;
  expect(steps).toBeGreaterThan(3);
  expect(steps).toBeLessThan(10);
});
