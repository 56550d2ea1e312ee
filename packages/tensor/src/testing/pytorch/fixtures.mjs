import { hash } from 'node:crypto';
import { inputsOf } from './inputs.mjs';

export const FIXTURES = new URL('fixtures.jsonl', import.meta.url);

const BUCKETS = 12;

/** Stands for a tensor's elements: a few signed sums, to which each element adds. A small tensor stands for itself. */
export function sketchOf(elements) {
  if (elements.length <= BUCKETS) return Array.from(elements, Number);
  const sums = new Array(BUCKETS).fill(0);
  for (let i = 0; i < elements.length; i++) {
    const mixed = Math.imul(Math.imul(i + 1, 0x9e3779b1) ^ (i >>> 2), 0x85ebca6b) >>> 8;
    sums[mixed % BUCKETS] += Number(elements[i]) * [1, -2, 3, -1, 2, -3, 1][(mixed >>> 12) % 7];
  }
  return sums;
}

/** What PyTorch is asked for a case, and a key that changes whenever that does. */
export function questionOf([, args, expression, { orders = 2 } = {}]) {
  const inputs = inputsOf(args).map((input, place) => ({
    shape: input.shape,
    dtype: input.dtype,
    elements: input.elements(place).map(String),
  }));
  const question = { expression, inputs, orders };
  return { key: hash('sha256', JSON.stringify(question)).slice(0, 10), ...question };
}
