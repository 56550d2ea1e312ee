import { expect, test } from 'vitest';
import * as s from '../index.js';
import { applyPrecision, checked, graphFor, opsOf, tensor, weight } from '../testing/graphs.js';
import { simplify } from './simplify.js';

const contractionsOf = ({ outputs }) =>
  s
    .inOrder(outputs)
    .filter(({ op }) => s.isContraction(op))
    .map(({ op, dtype }) => `${op.math} ${dtype}`);
const square = (dtype = 'float32') => tensor([8, 8], dtype);

test.each([
  ['fp32', 'exact float32', 0],
  ['tf32', 'tf32 float32', 0],
  ['fp16', 'exact float16', 1e-3],
  ['bf16', 'exact bfloat16', 8e-3],
])('%s settles all four contractions', (precision, expected, tolerance) => {
  const [x, w] = [tensor([2, 4, 8]), tensor([8, 1, 8])];
  const graph = graphFor(
    s.matmul(square(), square()),
    s.conv(x, w),
    s.convData(x, w, x.shape),
    s.convFilter(x, x, w.shape),
  );
  expect(contractionsOf(checked((g) => applyPrecision(g, precision), graph, { tolerance }))).toEqual(
    Array(4).fill(expected),
  );
});

test.each(s.PRECISIONS)('%s leaves exact contractions, other dtypes and other ops', (precision) => {
  const contractions = ['float64', 'int32'].map((dtype) => s.matmul(square(dtype), square(dtype)));
  const graph = graphFor(...contractions, s.softmax(s.matmul(square(), square(), { exact: true })));
  const after = checked((g) => applyPrecision(g, precision), graph, { tolerance: 0 });
  expect([contractionsOf(after), opsOf(after)]).toEqual([
    ['exact float64', 'exact int32', 'exact float32'],
    opsOf(graph),
  ]);
});

test('activations stay in 16 bits from one contraction to the next', () => {
  const graph = graphFor(s.matmul(s.matmul(square(), square()), square()));
  const after = checked((g) => simplify(applyPrecision(simplify(g), 'fp16')), graph, { tolerance: 2e-3 });
  expect(opsOf(after)).toEqual(['cast', 'cast', 'matmul', 'cast', 'matmul', 'cast']);
});

test.each(s.PRECISIONS)('%s does not round what would be no faster for it', (precision) => {
  const graph = graphFor(
    s.matmul(tensor([32, 1]), tensor([1, 32])),
    s.matmul(tensor([32, 7]), weight([7, 32])),
    s.matmul(tensor([8]), square()),
    s.matmul(tensor([8]), weight([8])),
    s.conv(tensor([2, 4, 3]), weight([8, 2, 3])),
  );
  const after = checked((g) => applyPrecision(g, precision), graph, { tolerance: 0 });
  expect(contractionsOf(after)).toEqual(Array(5).fill('exact float32'));
});

test('a matrix of weights is rounded even for a vector, which halves what is read', () => {
  const graph = graphFor(s.matmul(tensor([8]), weight([8, 8])), s.matmul(weight([8, 8]), tensor([8])));
  expect(contractionsOf(applyPrecision(graph, 'fp16'))).toEqual(Array(2).fill('exact float16'));
});
