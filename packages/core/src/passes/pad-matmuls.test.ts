import { expect, test } from 'vitest';
import { seeded } from '../../../cpu/src/testing/case.js';
import * as s from '../index.js';
import { applyPrecision, checked, graphFor, seeds, tensor, weight } from '../testing/graphs.js';
import { padMatmuls } from './pad-matmuls.js';

const padded = (...outputs) => checked(padMatmuls, applyPrecision(graphFor(...outputs), 'tf32'));
const matmulsOf = ({ outputs }) => s.inOrder(outputs).filter(({ op }) => op.kind === 'matmul');

test('a softmax of padded logits stays padded, and leaves the padding out of its sums', () => {
  const logits = s.batchedMatmul(tensor([1, 128, 128]), weight([1, 131, 128]), { transposeB: true });
  expect(s.printGraph(padded(s.sub(logits, s.reduce('max', logits, [2]))))).toBe(
    `%0 = input : f32[1,128,128]
%1 = weight : f32[1,131,128]
%2 = pad %1 {pads=[[0,0],[0,1],[0,0]] fill=0} : f32[1,132,128]
%3 = matmul %0, %2 {transposeB math=tf32} : f32[1,128,132]
%4 = iota : i32[132]
%5 = less %4, 131 : bool[132]
%6 = where %5, %3, -Infinity : f32[1,128,132]
%7 = max %6 {axes=[2]} : f32[1,128,1]
%8 = sub %3, %7 : f32[1,128,132]
%9 = slice %8 : f32[1,128,131]
return %9`,
  );
});

test.each([
  [false, false, [129, 132], [132, 132]],
  [false, true, [129, 132], [132, 132]],
  [true, false, [130, 132], [130, 132]],
  [true, true, [132, 132], [132, 132]],
])('with transposes %s and %s, only innermost axes are padded', (transposeA, transposeB, left, right) => {
  const a = tensor(transposeA ? [2, 130, 129] : [2, 129, 130]);
  const b = tensor(transposeB ? [2, 131, 130] : [2, 130, 131]);
  const [{ inputs }] = matmulsOf(padded(s.batchedMatmul(a, b, { transposeA, transposeB })));
  expect(inputs.map(({ shape }) => shape.slice(1))).toEqual([left, right]);
});

test('an infinity in the padding does not reach the next matmul', () => {
  const hidden = s.div(1, s.matmul(tensor([128, 128]), tensor([128, 129])));
  const result = padded(s.matmul(hidden, tensor([129, 128])), s.sum(hidden, [0]), s.reduce('argmin', hidden, [1]));
  expect(matmulsOf(result).map(({ inputs }) => inputs[1].shape)).toEqual([
    [1, 128, 132],
    [1, 132, 128],
  ]);
});

test('cross-entropy and its gradient are one step between aligned matmuls', () => {
  const [x, w, labels] = [tensor([128, 128], 'bfloat16'), tensor([131, 128], 'bfloat16'), tensor([128], 'int32')];
  const tape = new s.Tape([x, w]);
  const losses = s.differentiable.softmaxCrossEntropy(s.matmul(x, w, { transposeB: true }), labels, 1);
  tape.note([losses], () => false);
  const graph = graphFor(losses, ...tape.gradients([losses], [s.full([128], 1, 'float32')]));
  const { steps } = s.complete(s.compileGraph(graph, 'fp32')).main.program;
  const touchesLogits = ({ body }) => body.nodes.some(({ dims }) => dims.at(-1) === 136);
  const described = steps.filter(touchesLogits).map(({ body }) => s.describeStep(body).ops);
  expect(described).toEqual(['matmul', expect.stringMatching(/max.*exp.*sum/), 'matmul', 'matmul']);
});

test.each([
  ['in full float32', 'fp32', [128, 128], [128, 131]],
  ['of few rows', 'tf32', [8, 128], [128, 131]],
  ['that is aligned', 'tf32', [129, 128], [128, 132]],
])('a matmul %s is left', (_, precision, a, b) => {
  const graph = applyPrecision(graphFor(s.matmul(tensor(a), tensor(b))), precision);
  expect(padMatmuls(graph)).toBe(graph);
});

/** Each takes a matrix and a source of sizes, and gives a matrix of positive numbers. */
const FOLLOWERS = [
  (y) => s.div(1, y),
  (y) => s.add(y, weight([y.shape[1]])),
  (y) => s.mul(y, tensor([y.shape[0], 1])),
  (y) => s.add(y, s.cast(s.iota(y.shape[1]), 'float32')),
  (y) => s.where(s.less(y, tensor(y.shape)), y, 2),
  ...['sum', 'max', 'min'].flatMap((reducer) =>
    [[0], [1], [0, 1]].map((axes) => (y) => s.div(y, s.reduce(reducer, y, axes))),
  ),
  (y) => s.add(y, s.cast(s.reduce('argmin', y, [1]), 'float32')),
  (y) => s.cast(s.cast(s.minimum(y, 99), 'int32'), 'float32'),
  (y) => s.transpose(y, [1, 0]),
  (y) => s.reshape(y, y.shape.toReversed()),
  (y) => s.sum(s.broadcastTo(y, [2, ...y.shape]), [0]),
  (y) => s.add(y, s.narrow(y, 1, 0, 1)),
  (y) => s.padAxis(y, 1, 0, 1, 1),
  (y, size) => s.matmul(y, tensor([y.shape[1], size()])),
  (y, size) => s.matmul(y, tensor([y.shape[0], size()]), { transposeA: true }),
  (y, size) => s.matmul(tensor([size(), y.shape[1]]), y, { transposeB: true }),
  (y, size) => s.matmul(tensor([size(), y.shape[0]]), y),
];

test('changes no result of random work after a padded matmul', () => {
  for (const seed of seeds(20)) {
    const random = seeded(seed);
    const size = () => 128 + Math.floor(4 * random());
    let y = s.matmul(tensor([size(), 128]), tensor([128, 129]));
    const kept = s.axesUpTo(6).map(() => {
      y = s.add(FOLLOWERS[Math.floor(FOLLOWERS.length * random())](y, size), 1);
      return y;
    });
    checked(padMatmuls, applyPrecision(graphFor(kept[seed % 5], y), 'tf32'), { label: `seed ${seed}` });
  }
});
