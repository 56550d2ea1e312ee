import { expect, test } from 'vitest';
import { batchToSpace, depthToSpace, mirrorPad, spaceToBatch } from './blocks.js';
import { counting, known, numbersIn } from './testing/known-values.js';

test('mirrorPad leaves the edge out or repeats it', () => {
  expect(numbersIn(mirrorPad(known([1, 2, 3]), [[2, 1]], 'reflect'))).toEqual([3, 2, 1, 2, 3, 2]);
  expect(numbersIn(mirrorPad(known([1, 2, 3]), [[0, 3]], 'symmetric'))).toEqual([1, 2, 3, 3, 2, 1]);
  expect(() => mirrorPad(known([1, 2, 3]), [[3, 0]], 'reflect')).toThrow('too short');
});

test('spaceToBatch makes a batch of each place in a block, and batchToSpace undoes it', () => {
  expect(numbersIn(spaceToBatch(counting([1, 3, 1]), [2], [[1, 0]]))).toEqual([0, 1, 0, 2]);
  const x = counting([2, 3, 5, 2]);
  const pads = [
    [1, 0],
    [0, 1],
  ] as const;
  expect(numbersIn(batchToSpace(spaceToBatch(x, [2, 3], pads), [2, 3], pads))).toEqual(numbersIn(x));
});

test('depthToSpace spreads channels over blocks', () => {
  expect(numbersIn(depthToSpace(counting([1, 1, 2, 4]), 2))).toEqual([0, 1, 4, 5, 2, 3, 6, 7]);
  expect(() => depthToSpace(counting([1, 1, 1, 3]), 2)).toThrow('[1,1,1,3]');
});
