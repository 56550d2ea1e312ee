import { expect, test } from 'vitest';
import { cumulative } from './cumulative.js';
import { counting, known, numbersIn } from './testing/known-values.js';

test('cumulative forms', () => {
  const x = known([2, 3, 4]);
  expect(numbersIn(cumulative('sum', x, 0, { exclusive: true }))).toEqual([0, 2, 5]);
  expect(numbersIn(cumulative('sum', x, 0, { reverse: true }))).toEqual([9, 7, 4]);
  expect(numbersIn(cumulative('prod', x, -1, { exclusive: true, reverse: true }))).toEqual([12, 4, 1]);
  expect(numbersIn(cumulative('prod', known([7]), 0, { exclusive: true }))).toEqual([1]);
  expect(numbersIn(cumulative('sum', counting([2, 2]), 0))).toEqual([0, 1, 2, 4]);
});
