// Conversions for the 8-bit floats, as the Open Compute Project defines them. e4m3 has no infinities.

import type { Float8 } from './dtype.js';
import { roundHalfToEven } from './half.js';

/** `least` is the exponent of the smallest normal number, and `last` the code of the largest finite one. */
export const FLOAT8 = {
  e4m3: { fraction: 3, least: -6, largest: 448, last: 0x7e },
  e5m2: { fraction: 2, least: -14, largest: 57344, last: 0x7b },
} as const;

export function fromFloat8Bits(bits: number, format: Float8): number {
  const { fraction, least, last } = FLOAT8[format];
  const [sign, code] = [bits & 0x80 ? -1 : 1, bits & 0x7f];
  if (code > last) return format === 'e5m2' && code === last + 1 ? sign * Infinity : Number.NaN;
  const binade = Math.max((code >> fraction) - 1, 0);
  return sign * (code - (binade << fraction)) * 2 ** (least - fraction + binade);
}

/** Rounds to nearest with ties to even, and saturates. */
export function toFloat8Bits(x: number, format: Float8): number {
  if (Number.isNaN(x)) return 0x7f;
  const { fraction, least, largest } = FLOAT8[format];
  const magnitude = Math.min(Math.abs(x), largest);
  // Next to a power of two the logarithm may name either binade, and both give the same code.
  const binade = Math.max(Math.floor(Math.log2(magnitude)) - least, 0);
  const code = (binade << fraction) + roundHalfToEven(magnitude * 2 ** (fraction - least - binade));
  return x < 0 || Object.is(x, -0) ? code + 0x80 : code;
}
