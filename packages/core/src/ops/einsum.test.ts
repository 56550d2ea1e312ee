import { expect, test } from 'vitest';
import { einsum } from './einsum.js';
import { counting, known, numbersIn } from './testing/known-values.js';

test('einsum transposes, sums and contracts', () => {
  const [a, b] = [counting([2, 3]), counting([3, 2])];
  expect(numbersIn(einsum('ij->ji', [a]))).toEqual([0, 3, 1, 4, 2, 5]);
  expect(numbersIn(einsum('ij->', [a]))).toEqual([15]);
  expect(numbersIn(einsum('ij,jk->ki', [a, b]))).toEqual([10, 28, 13, 40]);
  expect(numbersIn(einsum('ij,ji->i', [a, b]))).toEqual([10, 40]);
  expect(numbersIn(einsum('ij,jk,k->i', [a, b, known([1, 10])]))).toEqual([140, 428]);
  expect(numbersIn(einsum('i,j->ij', [known([1, 2]), known([3, 4])]))).toEqual([3, 4, 6, 8]);
});

test.each([
  ['ij,jk', "'->'"],
  ['ij,ik->jk', "'i' has two sizes"],
  ['ii,jk->k', 'repeats'],
  ['i,jk->k', 'one letter for each axis'],
  ['ij,jk->z', 'no operand has'],
])('einsum refuses %s', (equation, message) => {
  expect(() => einsum(equation, [counting([2, 3]), counting([3, 2])])).toThrow(message);
});
