import { expect, test } from 'vitest';
import * as s from './index.js';
import { graphFor, tensor } from './testing/graphs.js';

const growing = (length) => s.mul(s.padAxis(s.narrow(tensor([2 * length, 3]), 0, length, 2), 1, length, 0), length);
const graphs = (build, ...lengths) => lengths.map((length) => s.flatten(graphFor(build(length))));

test('shapes, starts, pads and whole numbers follow their steps', () => {
  const [first, second, later, between, earlier] = graphs(growing, 4, 6, 24, 7, 2);
  expect(s.graphAt(first, second, 10)).toEqual(later);
  expect([later, between, earlier].map((graph) => s.placeOf(graph, first, second))).toEqual([10, undefined, -1]);
  expect([3, 9, 12].map((least) => s.stepsAbove(least, ...graphs(growing, 8, 10)))).toEqual([3, 1, 0]);
});

test('no step back gives a negative size or start', () => {
  const tail = (length) => s.narrow(tensor([length]), 0, length - 8, 8);
  const places = (build) => [-2, -3, -11].map((place) => s.graphAt(...graphs(build, 10, 11), place) !== undefined);
  expect(places(tail)).toEqual([true, false, false]);
  expect(places((length) => s.exp(tensor([length])))).toEqual([true, true, false]);
});

test.each([
  ['a fraction', (length) => s.mul(tensor([length]), 1 / length)],
  ['an axis', (length) => s.scan('sum', tensor([length, 2]), length % 2)],
  ['an op', (length) => (length % 2 ? s.exp : s.log)(tensor([length]))],
  ['a length that shrinks', (length) => s.exp(tensor([20 - length]))],
  ['a square', (length) => s.reshape(tensor([length, length]), [-1])],
])('graphs that differ in %s are no progression', (_, build) => {
  expect(s.graphAt(...graphs(build, 4, 5), 3)).toBeUndefined();
});

test('a graph with the right shapes and another number has no place', () => {
  const build = (length) => s.mul(tensor([length]), length === 7 ? 0 : 5);
  const [first, second, usual, odd] = graphs(build, 4, 5, 6, 7);
  expect([usual, odd].map((graph) => s.placeOf(graph, first, second))).toEqual([2, undefined]);
});
