import { expect, test } from 'vitest';
import { graphOf } from '../../../cpu/src/testing/cases.js';
import { JOINED_CASES } from '../../../cpu/src/testing/joined-cases.js';
import * as s from '../index.js';
import { graphFor, tensor, weight } from '../testing/graphs.js';

const countOf = (graph, policy = 'tf32') => s.complete(s.compileGraph(graph, policy)).main.program.steps.length;

test.each(JOINED_CASES)('$name is one step, unless fusion is off', (testCase) => {
  expect(countOf(graphOf(testCase))).toBe(1);
  expect(countOf(graphOf(testCase), { fusion: false })).toBeGreaterThan(1);
});

const layer = (matrix = weight) =>
  s.matmul(tensor([8, 16], 'float16'), matrix([24, 16], 'float16'), { transposeB: true });

test('a contraction that something else reads keeps its own step', () => {
  const y = layer();
  expect(countOf(graphFor(s.tanh(y)))).toBe(1);
  expect(countOf(graphFor(s.tanh(y), y))).toBe(2);
});

test('so does one that is read out of step, one by matrices that change, and one in a general program', () => {
  expect(countOf(graphFor(s.tanh(s.transpose(layer(), [1, 0]))))).toBe(2);
  expect(countOf(graphFor(s.tanh(layer(tensor))))).toBe(2);
  const env = new s.ShapeEnv();
  const x = s.parameter({ dims: [env.variable('rows', 8), 16], dtype: 'float16' });
  const graph = graphFor(s.tanh(s.matmul(x, weight([24, 16], 'float16'), { transposeB: true })));
  expect(s.complete(s.compileGeneral(graph, env, s.policyOf('tf32'))).main.program.steps).toHaveLength(2);
});

test('a concatenation is stored for a convolution with many filters', () => {
  const convolved = (filters) =>
    s.conv(
      s.concat([tensor([1, 6, 6, 8], 'float16'), tensor([1, 6, 6, 8], 'float16')], 3),
      weight([filters, 3, 3, 16], 'float16'),
    );
  expect([32, 64].map((filters) => countOf(graphFor(convolved(filters))))).toEqual([1, 2]);
});
