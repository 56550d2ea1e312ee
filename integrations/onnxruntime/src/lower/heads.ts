// The layouts that the attention operators share.

import {
  add,
  cast,
  concat,
  dim,
  equalDims,
  inFullWidth,
  invalid,
  mean,
  mul,
  reshape,
  rsqrt,
  show,
  square,
  transpose,
  type Value,
} from '@sinter/core';
import type { NodeAttributes } from './node.js';

const SWAP = [0, 2, 1, 3];

/** For the manual. */
export const HEAD_SIZES = 'the number of heads, and their dimension';

/** [batch, length, heads · headDim] to [batch, heads, length, headDim]. */
export function splitHeads(x: Value, heads: number): Value {
  const [batch, length, width] = x.dims;
  if (x.rank !== 3 || heads < 1 || !dim.equal(dim.mod(width, heads), 0)) {
    invalid('attention', `${show(x.dims)} is not [batch, length, width] with ${heads} heads`);
  }
  return transpose(reshape(x, [batch, length, heads, dim.floorDiv(width, heads)]), SWAP);
}

export function joinHeads(x: Value): Value {
  const [batch, heads, length, headDim] = x.dims;
  return reshape(transpose(x, SWAP), [batch, length, dim.mul(heads, headDim)]);
}

/** The RMS norm of each head, with one `gain` for all. */
export function normaliseHeads(x: Value, gain: Value, epsilon: number): Value {
  const wanted = x.dims.slice(-1);
  if (!equalDims(gain.dims, wanted))
    invalid('attention', `a norm's weight must be ${show(wanted)}, not ${show(gain.dims)}`);
  return inFullWidth(x, (wide) =>
    mul(mul(wide, rsqrt(add(mean(square(wide), [-1], true), epsilon))), cast(gain, wide.dtype)),
  );
}

export const afterPast = (past: Value | undefined, x: Value): Value => (past ? concat([past, x], 2) : x);

/** These operators take 0 to mean the default. */
export const scaleOf = (node: NodeAttributes): number | undefined => node.number('scale') || undefined;
