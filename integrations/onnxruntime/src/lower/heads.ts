// The layouts that the attention operators share.

import { concat, invalid, reshape, show, transpose, type Value } from '@sinter/core';
import type { NodeAttributes } from './node.js';

const SWAP = [0, 2, 1, 3];

/** [batch, length, heads · depth] to [batch, heads, length, depth]. */
export function splitHeads(x: Value, heads: number): Value {
  const [batch, length, width] = x.shape;
  if (x.rank !== 3 || heads < 1 || width % heads !== 0) {
    invalid('attention', `${show(x.shape)} is not [batch, length, width] with ${heads} heads`);
  }
  return transpose(reshape(x, [batch, length, heads, width / heads]), SWAP);
}

export function joinHeads(x: Value): Value {
  const [batch, heads, length, depth] = x.shape;
  return reshape(transpose(x, SWAP), [batch, length, heads * depth]);
}

export const afterPast = (past: Value | undefined, x: Value): Value => (past ? concat([past, x], 2) : x);

/** These operators take 0 to mean the default. */
export const scaleOf = (node: NodeAttributes): number | undefined => node.number('scale') || undefined;
