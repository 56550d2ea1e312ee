import { ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { checkCase, randomRows } from '../../../cpu/src/testing/cases.js';
import { guardedSoftmax, layerNorm } from '../../../cpu/src/testing/row-cases.js';
import * as s from '../index.js';
import { graphFor, seeds, stepsOf, tensor, weight } from '../testing/graphs.js';

const [x, other] = [tensor([6, 6]), tensor([6, 6])];
const transposed = (y) => s.transpose(y, [1, 0]);
const totals = (y) => s.sum(y, [-1], true);
const [y, residual] = [s.exp(x), s.add(x, other)];
const cube = tensor([4, 4, 4]);

test.each([
  ['a softmax', [s.softmax(x)]],
  ['a softmax and its logarithm', [s.softmax(x), s.logSoftmax(x)]],
  ['a guarded softmax of masked scores', [guardedSoftmax(s.add(s.mul(x, 0.5), tensor([6])))]],
  ['a softmax of one row', [s.softmax(tensor([9]))]],
  ['a softmax of a view', [s.softmax(s.narrow(s.reverse(x, [0]), 1, 1, 4))]],
  ['a layer norm and the sum before it', [residual, layerNorm(residual, weight([6]), weight([6]))]],
  ['a layer norm and its statistics', [layerNorm(x), s.mean(x, [1]), s.variance(x, [1])]],
  ['a layer norm of two axes', [layerNorm(cube, undefined, undefined, [1, 2])]],
  ['a value and its totals', [y, totals(y)]],
  ['totals of two inputs that one value needs', [s.div(s.mul(x, totals(other)), totals(x))]],
  ['totals of one form in two shapes', [s.add(s.sum(cube, [1, 2]), s.sum(tensor([4, 16]), [1]))]],
])('%s takes one step', (_, outputs) => {
  expect(stepsOf(...outputs)).toHaveLength(1);
});

test.each([
  ['a softmax down columns', [s.softmax(x, 0)], 4],
  ['totals of rows that are spread down columns', [s.div(x, s.sum(x, [1]))], 2],
  ['totals that are read in both ways', [s.div(s.div(x, totals(x)), s.sum(x, [1]))], 2],
  ['totals of other rows', [s.div(x, s.reverse(totals(x), [0]))], 2],
  ['totals that are spread over longer rows', [s.div(tensor([6, 7]), totals(x))], 2],
  ['totals that are spread over a middle axis', [s.div(cube, s.reshape(s.sum(cube, [2]), [4, 1, 4]))], 2],
  ['a value and the totals of its transpose', [y, totals(transposed(y))], 2],
  ['rows of two lengths', [s.sum(s.div(cube, totals(cube)), [1, 2])], 2],
  ['a softmax that is transposed', [transposed(s.softmax(x))], 2],
  ['a matmul between two totals', [s.div(s.matmul(s.div(x, totals(x)), other), totals(x))], 3],
  ['a scan of the totals', [s.add(s.div(x, totals(x)), s.scan('sum', totals(x), 0))], 3],
])('%s is not joined', (_, outputs, steps) => {
  expect(stepsOf(...outputs)).toHaveLength(steps);
});

test('changes no result of random chains of reductions', () => {
  for (const seed of seeds(200)) checkCase(new ReferenceDevice(), randomRows(seed), { seed });
});

const programOf = (output) => s.complete(s.compileGraph(graphFor(output), 'fp32')).main.program;

test('nothing inside a joined step reaches memory', () => {
  const { steps, arenaBytes } = programOf(s.softmax(tensor([4096, 4096])));
  expect([steps.length, arenaBytes]).toEqual([1, 0]);
});

test('a few very long rows are still shared among many blocks', () => {
  const { steps } = programOf(s.softmax(tensor([2, 1 << 20])));
  const lengths = steps.map(({ body }) => s.rowsOf(s.inflate(body))?.length ?? 0);
  expect(steps.length).toBeGreaterThan(3);
  expect(Math.max(...lengths)).toBeLessThanOrEqual(4096);
});

test('a long chain of norms is cut into kernels of bounded size', () => {
  let z = x;
  for (let i = 0; i < 100; i++) z = s.softmax(z);
  expect(Math.max(...programOf(z).steps.map(({ body }) => body.nodes.length))).toBeLessThan(200);
  expect(stepsOf(z).length).toBeLessThan(20);
});
