import { expect, test } from 'vitest';
import * as s from '../index.js';
import { stepsOf, tensor } from '../testing/graphs.js';

const gradientOf = (shape) => s.mul(tensor(shape), s.tanh(tensor(shape)));
const [square, small, odd] = [
  [2048, 2048],
  [256, 2048],
  [1 << 20, 3],
].map(gradientOf);
const pooled = s.fold(tensor([8, 32, 32, 2, 2, 64]), [64, 64], { strides: [2, 2] });
const columns = (x) => s.sum(x, [0]);

// The second half of a split reduction is always a step of its own.
test.each([
  ['a value and its columns’ totals', [square, columns(square)], 2],
  ['a value and two sorts of totals', [square, columns(square), columns(s.mul(square, tensor(square.shape)))], 2],
  ['the gradient of a pooling and its totals', [pooled, s.sum(pooled, [0, 1, 2])], 3],
  ['a small value and its totals', [small, columns(small)], 3],
  ['columns that do not come in whole runs', [odd, columns(odd)], 3],
  ['a value and the totals of its transpose', [square, columns(s.add(s.transpose(square, [1, 0]), square))], 3],
])('%s', (_, outputs, count) => {
  expect(stepsOf(...outputs)).toHaveLength(count);
});
