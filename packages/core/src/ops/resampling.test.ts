import { expect, test } from 'vitest';
import { interpolateAt, interpolateAxis, interpolateAxisGradient, pixelsAt } from './resampling.js';
import { counting, known, numbersIn } from './testing/known-values.js';

test('interpolateAxis extends the edges, and its gradient is its transpose', () => {
  const positions = known([-1, 0.25, 1, 5]);
  expect(numbersIn(interpolateAxis(known([4, 8, 0]), 0, positions))).toEqual([4, 5, 8, 0]);
  expect(numbersIn(interpolateAxisGradient(known([1, 4, 10, 100]), 0, positions, 3))).toEqual([4, 11, 100]);
});

test('a neighbour that is not finite does not spoil a position on an element', () => {
  expect(numbersIn(interpolateAxis(known([4, Infinity]), 0, known([0])))).toEqual([4]);
});

test('points outside their image take the fill, and never a neighbouring row', () => {
  const [images, image] = [counting([2, 2, 2, 1]), known([1], [], 'int32')];
  expect(numbersIn(pixelsAt(images, { image, positions: [known([0, 0, -1]), known([1, 2, 0])] }, 9))).toEqual([
    5, 9, 9,
  ]);
  expect(numbersIn(interpolateAt(images, { image, positions: [known([0.5, 0]), known([0.5, 1.5])] }, 9))).toEqual([
    5.5, 7,
  ]);
});
