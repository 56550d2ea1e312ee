import { expect, test } from 'vitest';
import * as s from '../index.js';
import { applyPrecision, checked, graphFor, tensor, weight } from '../testing/graphs.js';
import { orientWeights } from './orient-weights.js';

const [x, y, w] = [tensor([2, 128]), tensor([2, 512]), weight([128, 512])];

function flipsIn(outputs, precision = 'tf32') {
  const after = checked(orientWeights, applyPrecision(graphFor(...outputs), precision));
  return s.inOrder(after.outputs).flatMap(({ op }) => (op.kind === 'matmul' ? [op.transposeB] : []));
}

test('transposes a weight for each matmul that reads it', () => {
  expect(flipsIn([s.matmul(x, w), s.matmul(s.exp(x), w)])).toEqual([true, true]);
});

test.each([
  ['what is no weight', [s.matmul(x, tensor([128, 512]))]],
  ['a small weight', [s.matmul(x, weight([128, 8]))]],
  ['a matmul of two weights', [s.matmul(weight([2, 128]), w)]],
  ['a weight that a gradient reads as it stands', [s.matmul(x, w), s.matmul(y, s.transpose(w, [1, 0]))]],
  ['a weight that is an output too', [s.matmul(x, w), s.reshape(w, [-1])]],
  ['another precision', [s.matmul(x, w)], 'fp16'],
])('leaves %s', (_, outputs, precision) => {
  expect(flipsIn(outputs, precision)[0]).toBe(false);
});

test('the weights are transposed once, in the program that prepares them', () => {
  const { prepare, main } = s.complete(s.compileGraph(graphFor(s.matmul(x, w)), 'tf32'));
  expect(prepare.outputBytes).toEqual([4 * w.size]);
  expect(main.program.steps.map(({ body }) => s.describeStep(body).shapes)).toEqual([
    'float32[1,2,128], float32[1,512,128] -> float32[1,2,512]',
  ]);
});
