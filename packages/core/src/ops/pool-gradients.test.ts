import { expect, test } from 'vitest';
import { averagePoolGradient, maxPoolGradient } from './pool-gradients.js';
import { counting, known, numbersIn } from './testing/known-values.js';

test('the gradient of a max pool goes to one of equal elements, and adds up where windows overlap', () => {
  const [x, dy] = [known([5, 5, 1, 7], [1, 4, 1]), known([1, 10, 100], [1, 3, 1])];
  expect(numbersIn(maxPoolGradient(x, dy, [2]))).toEqual([1, 10, 0, 100]);
  expect(numbersIn(maxPoolGradient(x, dy, [2], { ties: 'last' }))).toEqual([0, 11, 0, 100]);
  expect(() => maxPoolGradient(x, dy, [3])).toThrow('gives [1,2,1], not [1,3,1]');
});

test('the gradient of an average pool divides as the pool does', () => {
  const [x, dy, pads] = [counting([1, 2, 1]), known([2, 8], [1, 2, 1]), [[1, 0]] as const];
  expect(numbersIn(averagePoolGradient(x, dy, [2], { pads }))).toEqual([6, 4]);
  expect(numbersIn(averagePoolGradient(x, dy, [2], { pads, countedPads: pads }))).toEqual([5, 4]);
});
