// Makes up the sizes and the elements that a request's inputs lack.

import { arrayTypeOf, encode, isFloat, sizeOf } from '@sinter/core';
import type { Input, Range, Size } from './inputs.js';
import type { NamedArray } from './model.js';

const CHUNK = 2 ** 16;
const MODULUS = 2147483647;

function uniformFrom(seed: number): () => number {
  // Neighbouring states would give first draws that rise in equal steps.
  let state = 1 + (Math.imul(seed + 1, 0x9e3779b1) ** 2 % (MODULUS - 1));
  return () => {
    state = (state * 48271) % MODULUS;
    return state / MODULUS;
  };
}

/**
 * Sizes are uniform in their ranges. Floats are uniform in [0, 1), as pixels are. Integers are 0 or 1, which any table
 * has rows for, but bytes take their whole range. A mask lets everything through.
 */
export function makeRequest(inputs: readonly Input[], seed: number): NamedArray[] {
  const uniform = uniformFrom(seed);
  const drawn = new Map<Range, number>();
  function draw(size: Size): number {
    if (typeof size === 'number') return size;
    if (!drawn.has(size)) drawn.set(size, size.min + Math.floor(uniform() * (size.max - size.min + 1)));
    return drawn.get(size) as number;
  }
  return inputs.map(({ name, dtype, shape: sizes, data: real }) => {
    const shape = sizes.map(draw);
    if (real) return { name, dtype, shape, data: real };
    const integer = (): number => Math.floor(uniform() * (dtype === 'uint8' ? 256 : 2));
    const next = /mask/i.test(name) ? () => 1 : isFloat(dtype) ? uniform : integer;
    const data = new (arrayTypeOf(dtype))(sizeOf(shape));
    for (let at = 0; at < data.length; at += CHUNK) {
      data.set(encode(Array.from({ length: Math.min(CHUNK, data.length - at) }, next), dtype) as never, at);
    }
    return { name, dtype, shape, data };
  });
}
