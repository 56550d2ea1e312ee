import { expect, it } from 'vitest';
import { determinant } from './determinant.js';
import { known, numbersIn } from './testing/known-values.js';

it('swaps rows past a zero, and gives 0 for a singular matrix', () => {
  const [swapped, singular] = [
    [0, 2, 0, 0, 0, 3, 4, 1, 1],
    [0, 1, 2, 0, 3, 4, 0, 5, 6],
  ];
  expect(numbersIn(determinant(known([...swapped, ...singular], [2, 3, 3]))).map((x) => x + 0)).toEqual([24, 0]);
});
