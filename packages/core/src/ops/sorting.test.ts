import { expect, test } from 'vitest';
import { searchSorted, topK } from './sorting.js';
import { counting, known, numbersIn } from './testing/known-values.js';

test('topK puts the earlier of equals first', () => {
  const x = known([1, 7, 7, 3, 9, 2, 8, 9], [2, 4]);
  expect(numbersIn(topK(x, 3).values)).toEqual([7, 7, 3, 9, 9, 8]);
  expect(numbersIn(topK(x, 3).indices)).toEqual([1, 2, 3, 0, 3, 2]);
  expect(numbersIn(topK(x, 1).indices)).toEqual([1, 0]);
  expect(() => topK(x, 5)).toThrow('[2,4]');
});

test.each([0, 1, 2, 3, 7, 8, 9])('searchSorted finds every place among %i elements', (length) => {
  const places = Array.from({ length: length + 1 }, (_, i) => i);
  const [sorted, values] = [counting([length]), counting([length + 1])];
  expect(numbersIn(searchSorted(sorted, values, 'left'))).toEqual(places);
  expect(numbersIn(searchSorted(sorted, values, 'right'))).toEqual(places.map((i) => Math.min(i + 1, length)));
});
