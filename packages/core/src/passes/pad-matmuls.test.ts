import { expect, test } from 'vitest';
import * as s from '../index.js';
import { applyPrecision, checked, graphFor, tensor, weight } from '../testing/graphs.js';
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
