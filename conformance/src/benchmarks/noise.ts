// Seeded data that works.py makes too, so that PyTorch's results can be kept without their inputs.

import { type Shape, sizeOf } from '@sinter/core';

/** 24 bits that depend on the seed and the position alone. */
export function bitsAt(position: number, seed: number): number {
  let h = (position + Math.imul(seed, 0x9e3779b1)) | 0;
  h = Math.imul(h ^ (h >>> 16), 0x85ebca6b);
  return Math.imul(h ^ (h >>> 13), 0xc2b2ae35) >>> 8;
}

/** Uniform within `spread` of `middle`. */
export function noise(size: number, seed: number, middle = 0, spread = 1): Float32Array {
  const data = new Float32Array(size);
  for (let i = 0; i < size; i++) data[i] = middle + spread * (bitsAt(i, seed) / 2 ** 23 - 1);
  return data;
}

export const integers = (size: number, seed: number, end: number): BigInt64Array =>
  BigInt64Array.from({ length: size }, (_, i) => BigInt(Math.floor((bitsAt(i, seed) / 2 ** 24) * end)));

/** Each row of the first two axes has a level and a loudness of its own, so that rows cannot be swapped unseen. */
export function signals(shape: Shape, seed: number): Float32Array {
  const [rows, length] = [shape[0] * shape[1], sizeOf(shape.slice(2))];
  const [levels, loudnesses] = [noise(rows, seed + 10), noise(rows, seed + 20, 1, 0.5)];
  const data = noise(rows * length, seed);
  for (let row = 0; row < rows; row++) {
    for (let i = row * length; i < (row + 1) * length; i++) data[i] = levels[row] + loudnesses[row] * data[i];
  }
  return data;
}

type Shapes = Readonly<Record<string, { readonly shape: Shape }>>;

/** The number of a weight's role, and the middle and half-width of its values. */
function roleOf(name: string, state: Shapes): [number, number, number] {
  const { shape } = state[name];
  if (shape.length > 1) return [1, 0, Math.sqrt((shape.length > 3 ? 6 : 3) / sizeOf(shape.slice(1)))];
  if (name.endsWith('running_var')) return [2, 1, 0.2];
  if (name.endsWith('running_mean')) return [3, 0, 0.1];
  // The last scale of a residual branch is small in a trained network, which keeps its gradients well conditioned.
  if (name.endsWith('bn3.weight')) return [4, 0.1, 0.03];
  if (name.endsWith('weight')) return [4, 0.9, 0.3];
  return [state[name.replace(/bias$/, 'weight')]?.shape.length === 1 && name.endsWith('bias') ? 5 : 6, 0, 0.1];
}

const NORM_SCALE = 4;

/**
 * A weight's seed comes from its place among those of its role, so the two sides need not agree on names. `gain` is a
 * factor on the norms' scales.
 */
export function* seededWeights(state: Shapes, gain = 1): Generator<[string, Float32Array]> {
  const counts = new Map<number, number>();
  for (const [name, { shape }] of Object.entries(state)) {
    const [role, middle, spread] = roleOf(name, state);
    const count = (counts.get(role) ?? 0) + 1;
    counts.set(role, count);
    const factor = role === NORM_SCALE ? gain : 1;
    yield [name, noise(sizeOf(shape), 1000 * role + count, factor * middle, factor * spread)];
  }
}
