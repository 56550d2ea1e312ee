// Attention as two fused primitives with elementwise work between them, such as a scale and a mask. They always share a
// step, so the scores never reach memory.

import type { OpOf } from '../op.js';
import type { Value } from '../value.js';
import { cast, div, equal, exp, notEqual, sub, where, widen } from './elementwise.js';
import { batchedMatmul } from './products.js';
import { reduce } from './reductions.js';
import { reshape, transpose } from './views.js';

/** `scores` takes queries [B, M, D] and keys [B, N, D], and gives their products [B, M, N]. */
export function decomposeScores({ inputs: [queries, keys], dtype }: Value): Value {
  return cast(batchedMatmul(widen(queries), widen(keys), { transposeB: true, exact: true }), dtype);
}

/**
 * `attend` takes float32 scores [B, M, N] and values [B, N, E], and gives softmax(scores) · values as
 * [B / heads, M, heads, E].
 */
export function decomposeAttend({ op, inputs: [scores, values], dims, dtype }: Value): Value {
  const top = reduce('max', scores, [2]);
  const powers = exp(sub(scores, top));
  const softmax = div(powers, reduce('sum', powers, [2]));
  const { zeroRows } = op as OpOf<'attend'>;
  const dropped = zeroRows === 'nan' ? notEqual(softmax, softmax) : equal(top, -Infinity);
  const weights = zeroRows === 'none' ? softmax : where(dropped, 0, softmax);
  const [batch, rows, heads, width] = dims;
  const mixed = reshape(batchedMatmul(weights, widen(values), { exact: true }), [batch, heads, rows, width]);
  return cast(transpose(mixed, [0, 2, 1, 3]), dtype);
}

const POINTWISE = ['elementwise', 'cast', 'reshape'];
const MAX_DEPTH = 16;

/** The values from `value` back to the first for which `isSource` is true, if each follows from the next in place. */
export function pointwisePath(value: Value, isSource: (value: Value) => boolean, depth = 0): Value[] | undefined {
  if (isSource(value)) return [value];
  if (depth === MAX_DEPTH || !POINTWISE.includes(value.op.kind)) return undefined;
  for (const input of new Set(value.inputs)) {
    const path = input.numel === value.numel ? pointwisePath(input, isSource, depth + 1) : undefined;
    if (path) return [value, ...path];
  }
  return undefined;
}

/** For an `attend`, the values from its first input back to its `scores`. */
export const scoresPathOf = (attend: Value): Value[] =>
  pointwisePath(attend.inputs[0], ({ op }) => op.kind === 'scores') ?? [];
