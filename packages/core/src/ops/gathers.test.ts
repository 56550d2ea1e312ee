import { expect, test } from 'vitest';
import { literal } from '../primitives/sources.js';
import { gatherBatched, oneHot, scatterNd, segmentSum, takeNd } from './gathers.js';
import { counting, known, numbersIn } from './testing/known-values.js';

const indices = (numbers: number[], shape?: number[]) => known(numbers, shape, 'int32');

test('gatherBatched takes from each batch by its own indices', () => {
  expect(numbersIn(gatherBatched(counting([2, 3]), indices([2, 0], [2, 1]), 1, 1))).toEqual([2, 3]);
  expect(numbersIn(gatherBatched(counting([2, 2, 3]), indices([2, 0], [2, 1]), 2, 1))).toEqual([2, 5, 6, 9]);
  expect(() => gatherBatched(counting([2, 3]), indices([0, 0, 0], [3, 1]), 1, 1)).toThrow('[3,1]');
});

test('takeNd takes slices by coordinates', () => {
  expect(numbersIn(takeNd(counting([2, 3, 2]), indices([1, 2, 0, 1], [2, 2])))).toEqual([10, 11, 2, 3]);
  expect(() => takeNd(counting([2]), indices([0, 0], [1, 2]))).toThrow('deeper');
});

test('scatterNd combines repeated places, or lets the last update win', () => {
  const [base, at, updates] = [known([1, 1, 1]), indices([2, 0, 2], [3, 1]), known([30, 20, 10])];
  expect(numbersIn(scatterNd('sum', base, at, updates))).toEqual([21, 1, 41]);
  expect(numbersIn(scatterNd('replace', base, at, updates))).toEqual([20, 1, 10]);
});

test('segmentSum and oneHot pass over ids that are out of range', () => {
  expect(numbersIn(segmentSum(counting([4, 2]), indices([1, -1, 1, 2]), 2))).toEqual([0, 0, 4, 6]);
  expect(numbersIn(oneHot(indices([1, 2, -1]), 2, literal(5, 'float32'), 0))).toEqual([0, 5, 0, 0, 0, 0]);
});
