import { expect, test } from 'vitest';
import * as s from '../index.js';
import { graphFor, stepsOf, tensor } from '../testing/graphs.js';

const ROWS = 1 << 16;
const norm = { axes: [0], epsilon: 1e-3, scale: tensor([4]), offset: tensor([4]) };

/** A batch norm and a ReLU between two matmuls, with the gradients that training needs. */
function training(x: s.Value, dy: s.Value): s.Value[] {
  const { y } = s.batchNormTraining(x, norm);
  const gradients = s.batchNormTrainingGradients(s.where(s.greater(y, 0), dy, 0), x, norm);
  return [s.relu(y), gradients.x, gradients.scale, gradients.offset];
}

const stepsIn = (outputs: s.Value[], precision: s.Precision = 'fp32') =>
  s.complete(s.compileGraph(graphFor(...outputs), precision)).main.program.steps.map(({ body }) => body);

test('a batch norm with a ReLU takes two passes forward and two back, and stores nothing large between them', () => {
  const outputs = training(tensor([ROWS, 4]), tensor([ROWS, 4]));
  const steps = stepsIn(outputs);
  const isLarge = ({ dims }) => s.sizeOf(dims) === ROWS * 4;
  const passes = steps.filter(({ nodes }) => nodes.some((node) => node.op.kind === 'elementwise' && isLarge(node)));
  expect(passes.length).toBeLessThanOrEqual(4);
  expect(steps.flatMap(({ nodes, outputs }) => outputs.map((at) => nodes[at])).filter(isLarge)).toHaveLength(2);
  expect(steps.length).toBeLessThanOrEqual(6);
});

test('a gradient that is computed again by each of its readers has the same values', () => {
  const [a, b] = [tensor([ROWS, 4]), tensor([ROWS, 4])];
  const both = s.mul(a, b);
  const steps = stepsOf(s.sub(both, s.reverse(s.max(both, [1], true), [0])));
  expect(steps).toEqual(['mul+max', 'mul+slice+sub']);
});

test('a 16-bit product is not stored in 32 bits for its batch norm', () => {
  const product = () => s.matmul(tensor([ROWS, 8]), tensor([8, 4]));
  const steps = stepsIn(training(product(), product()), 'bf16');
  const stored = steps.flatMap(({ nodes, outputs }) => outputs.map((at) => nodes[at]));
  expect(stored.filter(({ dims, dtype }) => dtype === 'float32' && s.sizeOf(dims) === ROWS * 4)).toHaveLength(2);
});

test('the updates of many weights share a scalar without a step for it', () => {
  const rest = s.sub(1, tensor([]));
  expect(stepsOf(...[2, 3, 4, 5, 6, 7].map((size) => s.div(tensor([size]), rest)))).toHaveLength(6);
});
