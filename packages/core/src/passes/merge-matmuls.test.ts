import { expect, test } from 'vitest';
import * as s from '../index.js';
import { checked, checkOnRandomGraphs, graphFor, opsOf, stepsOf, tensor, weight } from '../testing/graphs.js';
import { fuseEpilogues } from './epilogues.js';
import { mergeMatmuls } from './merge-matmuls.js';

const x = tensor([1, 8, 8]);
const project = (columns = 8, options = {}) => s.batchedMatmul(x, weight([1, 8, columns]), options);
const biased = (columns = 8) => s.add(project(columns), weight([columns]));
const used = (...matmuls) => matmuls.map((y) => s.tanh(y));

const contractionsIn = (outputs) =>
  opsOf(checked((graph) => mergeMatmuls(fuseEpilogues(graph)), graphFor(...outputs))).filter((op) =>
    op.startsWith('matmul'),
  );

test.each([
  ['three biased matmuls', used(biased(), biased(16), biased()), ['matmul+bias']],
  ['matmuls with a bias and without', used(project(), biased(16)), ['matmul+bias']],
  ['a gate and what it gates', [s.mul(s.silu(project()), project())], ['matmul']],
  ['transposed weights', used(project(8, { transposeB: true }), project(8, { transposeB: true })), ['matmul']],
  ['a transposed left operand', used(project(8, { transposeA: true }), project(16, { transposeA: true })), ['matmul']],
  ['matmuls with one clamp', used(s.relu(project()), s.relu(project())), ['matmul+relu']],
  ['many matmuls', used(...s.axesUpTo(8).map(() => project())), ['matmul', 'matmul']],
])('merges %s', (_, outputs, matmuls) => {
  expect(contractionsIn(outputs)).toEqual(matmuls);
});

test.each([
  ['another left operand', used(s.batchedMatmul(tensor(x.shape), weight([1, 8, 8])))],
  ['a right operand that is no weight', used(s.batchedMatmul(x, tensor([1, 8, 8])))],
  ['a bias that is no weight', used(s.add(project(), tensor([8])))],
  ['a batch of weights', used(s.batchedMatmul(x, weight([2, 8, 8])))],
  ['another transposition on the left', used(project(8, { transposeA: true }))],
  ['another transposition on the right', used(project(8, { transposeB: true }))],
  ['another precision', used(project(8, { exact: true }))],
  ['another clamp', used(s.relu(project()))],
  ['a residual', used(s.add(project(), x))],
  ['a width that would misalign the rows', used(project(3))],
  ['a result that is an output', [s.reshape(project(), [64])]],
  ['a result that a scan reads', [s.scan('sum', project(), 1)]],
])('leaves a matmul with %s', (_, outputs) => {
  expect(contractionsIn([...used(project()), ...outputs])).toHaveLength(2);
});

test('the weights are joined once, and one kernel reads every slice', () => {
  const heads = [biased(), biased(), biased()].map((y) => s.transpose(s.reshape(y, [8, 2, 4]), [1, 0, 2]));
  expect(stepsOf(...heads)).toEqual(['matmul+bias', 'slice+transpose']);
});

test('changes no result of random graphs', () => checkOnRandomGraphs(mergeMatmuls));
