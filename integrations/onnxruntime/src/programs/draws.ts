// The keys from which a partition's nodes draw random numbers. They follow from one more input, which travels with each
// run, so a program that is replayed still draws new numbers.

import { randomInt } from 'node:crypto';
import { add, concat, full, narrow, type TensorType, type Value } from '@sinter/core';
import type { OrtNode } from '@sinter/native';
import { NodeAttributes } from '../lower/node.js';

/** That input: a word that is chosen for each partition, and the number of the run. */
export const DRAWS: TensorType = { shape: [2], dtype: 'uint32' };

/** Gives the input's elements for each run in turn. */
export function countDraws(): () => Uint32Array {
  const words = Uint32Array.of(randomInt(2 ** 32), -1);
  return () => {
    words[1]++;
    return words;
  };
}

/** The key of the node at `position`. With a `seed`, it depends on nothing but that and the number of the run. */
export function keyFor(draws: Value, node: OrtNode, position: number): Value {
  const seed = new NodeAttributes(node).number('seed');
  if (seed === undefined) return concat([add(narrow(draws, 0, 0, 1), position), narrow(draws, 0, 1, 1)], 0);
  const [low, high] = new Uint32Array(Float64Array.of(seed).buffer);
  return concat([full([1], (Math.imul(low, 0x9e3779b1) ^ high) >>> 0, 'uint32'), narrow(draws, 0, 1, 1)], 0);
}
