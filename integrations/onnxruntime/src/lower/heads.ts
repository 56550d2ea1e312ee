// The layouts that the attention operators share.

import { concat, dim, invalid, reshape, show, transpose, type Value } from '@sinter/core';
import type { NodeAttributes } from './node.js';

const SWAP = [0, 2, 1, 3];

/** For the manual. */
export const HEAD_SIZES = 'the number of heads, and their dimension';

/** [batch, length, heads · depth] to [batch, heads, length, depth]. */
export function splitHeads(x: Value, heads: number): Value {
  const [batch, length, width] = x.dims;
  if (x.rank !== 3 || heads < 1 || !dim.equal(dim.mod(width, heads), 0)) {
    invalid('attention', `${show(x.dims)} is not [batch, length, width] with ${heads} heads`);
  }
  return transpose(reshape(x, [batch, length, heads, dim.floorDiv(width, heads)]), SWAP);
}

export function joinHeads(x: Value): Value {
  const [batch, heads, length, depth] = x.dims;
  return reshape(transpose(x, SWAP), [batch, length, dim.mul(heads, depth)]);
}

export const afterPast = (past: Value | undefined, x: Value): Value => (past ? concat([past, x], 2) : x);

/** These operators take 0 to mean the default. */
export const scaleOf = (node: NodeAttributes): number | undefined => node.number('scale') || undefined;
