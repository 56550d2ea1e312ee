import { expect, test } from 'vitest';
import * as s from '../index.js';
import { graphFor, tensor, weight } from '../testing/graphs.js';

const dense = (x) => s.matmul(x, weight([8, 8]));
const normed = (x) => s.add(s.mul(dense(x), weight([8])), weight([8]));

/** The steps between a first activation and a last matmul, with `*` on those that write float32. */
function stepsOf(block) {
  const graph = graphFor(dense(block(s.tanh(tensor([4, 8])))));
  const { steps } = s.complete(s.compileGraph(graph, 'fp16')).main.program;
  const mark = ({ nodes, outputs }) => (outputs.some((at) => nodes[at].dtype === 'float32') ? '*' : '');
  return steps.map(({ body }) => s.describeStep(body).ops + mark(body)).slice(0, -2);
}

test.each([
  ["a block's input", (x) => s.relu(s.add(normed(x), x)), ['tanh+cast', 'matmul+bias+residual+relu']],
  ['a normalised shortcut', (x) => s.add(normed(x), normed(x)), ['tanh+cast', 'matmul+bias', 'matmul+bias+residual']],
  ['a sum that is read in float32', (x) => s.exp(s.add(dense(x), x)), ['tanh+cast', 'matmul', 'cast+add+exp']],
])('%s stays in 16 bits', (_, block, steps) => {
  expect(stepsOf(block)).toEqual(steps);
});

test.each([
  ['a stream that the block reads only through a norm', (x) => s.add(dense(s.sigmoid(x)), x)],
  ['a value that only another branch has read', (x) => s.mul(dense(x), s.add(dense(tensor([4, 8])), x))],
])('%s stays in float32', (_, block) => {
  const steps = stepsOf(block);
  expect(steps[0]).toMatch(/^tanh.*\*$/);
  expect(steps.join()).not.toContain('residual');
});
