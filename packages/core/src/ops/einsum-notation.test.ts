import { expect, it } from 'vitest';
import { numpyEinsum } from './einsum-notation.js';
import { counting, numbersIn } from './testing/known-values.js';

it.for([
  ['ii', [[3, 3]], [], [12]],
  ['i...i->...i', [[2, 2, 2]], [2, 2], [0, 5, 2, 7]],
  ['bA', [[2, 3]], [3, 2], [0, 3, 1, 4, 2, 5]],
  [
    'ij,ij->i',
    [
      [2, 1],
      [2, 3],
    ],
    [2],
    [0, 12],
  ],
  [
    '...i,...i',
    [
      [2, 1, 2],
      [3, 2],
    ],
    [2, 3],
    [1, 3, 5, 3, 13, 23],
  ],
])('computes %s', ([equation, shapes, shape, expected]) => {
  const y = numpyEinsum(equation, shapes.map(counting));
  expect([y.shape, numbersIn(y)]).toEqual([shape, expected]);
});

it.for(['i->j', 'ii', '...ijk', 'i.j', 'ij,jk', 'ij->i->j'])('rejects %s for a [2,3]', (equation) => {
  expect(() => numpyEinsum(equation, [counting([2, 3])])).toThrow(/^einsum: /);
});
