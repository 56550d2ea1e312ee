import { accumulatorOf } from '../dtype.js';
import type { ContractionOp, Epilogue, Op, OpOf } from '../op.js';
import { sizeOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { NO_EPILOGUE } from './contractions.js';
import { add, cast, maximum, minimum, mul, widen } from './elementwise.js';
import { fromFloat8 } from './float8.js';
import { reduce } from './reductions.js';
import { reshape, transpose } from './views.js';
import { fold, spatialOf, unfold } from './windows.js';

export const epilogueOf = (op: Op): Epilogue => ('epilogue' in op ? op.epilogue : NO_EPILOGUE);

/** The formats of a contraction's operands, if they are 8-bit floats. */
export const float8Of = ({ op }: Value) => ('float8' in op ? op.float8 : undefined);

export const hasEpilogue = (op: Op): boolean => {
  const { bias, residual, clamp } = epilogueOf(op);
  return bias || residual || clamp !== 'none';
};

/** Applies the epilogue of `node` to its bare `contraction`, in simple primitives. */
export function applyEpilogue(node: Value, contraction: Value): Value {
  const { clamp } = epilogueOf(node.op);
  let y = widen(contraction);
  for (const term of node.inputs.slice(2)) y = add(y, cast(term, y.dtype));
  if (clamp !== 'none') y = maximum(y, 0);
  if (clamp === 'relu6') y = minimum(y, 6);
  return cast(y, node.dtype);
}

const sumOfProducts = (a: Value, b: Value, axes: readonly number[]): Value => reduce('sum', mul(a, b), axes);

function matmul(op: OpOf<'matmul'>, a: Value, b: Value): Value {
  const left = op.transposeA ? transpose(a, [0, 2, 1]) : a;
  const right = op.transposeB ? transpose(b, [0, 2, 1]) : b;
  return sumOfProducts(reshape(left, [...left.dims, 1]), reshape(right, right.dims.toSpliced(1, 0, 1)), [2]);
}

/** All three convolutions multiply over the axes [position, ...window, group, filter in group, channel in group]. */
function convolution(op: Exclude<ContractionOp, { kind: 'matmul' }>, a: Value, b: Value, dims: Dims): Value {
  const filterShape = op.kind === 'convFilter' ? dims.map(dim.pin) : b.shape;
  const window = spatialOf(filterShape);
  const [filters, channels] = [filterShape[0] / op.groups, filterShape[filterShape.length - 1]];
  const taps = window.map((_, axis) => 1 + axis);
  const [last, fill] = [window.length + 3, op.kind === 'conv' ? op.fill : 0];
  const im2col = (x: Value): Value => reshape(unfold(x, window, op, fill), [-1, ...window, op.groups, 1, channels]);
  const outputs = (y: Value): Value => reshape(y, [-1, ...window.map(() => 1), op.groups, filters, 1]);
  const weights = (w: Value): Value =>
    reshape(transpose(w, [...taps, 0, window.length + 1]), [1, ...window, op.groups, filters, channels]);

  if (op.kind === 'conv') return sumOfProducts(im2col(a), weights(b), [...taps, last]);
  if (op.kind === 'convFilter') {
    const sums = sumOfProducts(im2col(a), outputs(b), [0]);
    return transpose(reshape(sums, [sizeOf(window), filterShape[0], channels]), [1, 0, 2]);
  }
  const windows = sumOfProducts(outputs(a), weights(b), [last - 1]);
  return fold(reshape(windows, [...a.dims.slice(0, -1), ...window, op.groups * channels]), spatialOf(dims), op);
}

/** A matmul or a convolution in simple primitives: its fallback on any device, and a test oracle. */
export function decomposeContraction(node: Value): Value {
  const op = node.op as ContractionOp;
  const float8 = float8Of(node);
  const [a, b] = node.inputs
    .slice(0, 2)
    .map((input, i) => (float8 ? fromFloat8(input, float8[i]) : cast(input, accumulatorOf(node.dtype))));
  const contraction = op.kind === 'matmul' ? matmul(op, a, b) : convolution(op, a, b, node.dims);
  return applyEpilogue(node, reshape(contraction, node.dims));
}
