import { expect, it } from 'vitest';
import { areAlike, changesBetween, signatureOf, successorOf } from './operands.js';

const operands = (shapes, ...elements) => ({
  types: shapes.map((shape) => ({ shape, dtype: 'float32' })),
  elements: shapes.map((_, i) => elements[i] && Float32Array.from(elements[i])),
});

const DISTINCT = [
  () => operands([[1, 2], [3]]),
  () => operands([[1], [2, 3]]),
  () => operands([[12], [3]]),
  () => operands([[], []]),
  () => operands([[0], []]),
  () => operands([[1], []], [0]),
  () => operands([[1], []], [-0]),
  () => operands([[1], []], [NaN]),
];

it('tells operands apart in one way, by signature, by comparison and by their changes', () => {
  for (const [i, first] of DISTINCT.entries()) {
    for (const [j, second] of DISTINCT.entries()) {
      const [a, b] = [first(), second()];
      const answers = [signatureOf(a) === signatureOf(b), areAlike(a, b), changesBetween(a, b).length === 0];
      expect(answers, `${i} and ${j}`).toEqual([i === j, i === j, i === j]);
    }
  }
});

it('names the axes and the host inputs that changed', () => {
  expect(changesBetween(operands([[1], [2, 3]], [4]), operands([[1], [2, 5, 1]], [6]))).toEqual(['0', '1 1', '1 2']);
});

it('continues lengths that grow, and nothing else', () => {
  const at = (shape, element = 7) => operands([[1], shape], [element]);
  expect(successorOf(at([2, 5]), at([2, 8]))).toEqual(at([2, 11]));
  for (const later of [at([2, 4]), at([2, 6, 1]), at([2, 6], 8)])
    expect(successorOf(at([2, 5]), later)).toBeUndefined();
});
