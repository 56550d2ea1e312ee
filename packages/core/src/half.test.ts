import { describe, expect, test } from 'vitest';
import * as s from './index.js';

/** The number that a pattern stands for, straight from the definition of the format. */
function meaning(bits, fractionBits) {
  const top = 2 ** (15 - fractionBits) - 1;
  const [exponent, fraction] = [(bits >> fractionBits) & top, (bits % 2 ** fractionBits) / 2 ** fractionBits];
  const sign = bits >> 15 ? -1 : 1;
  if (exponent === top) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1 + fraction : fraction) * 2 ** (Math.max(exponent, 1) - (top - 1) / 2);
}

describe.each([
  ['float16', 10, s.toFloat16Bits, s.fromFloat16Bits],
  ['bfloat16', 7, s.toBFloat16Bits, s.fromBFloat16Bits],
])('%s', (_, fractionBits, toBits, fromBits) => {
  const patterns = s.axesUpTo(65_536);

  test('all 65,536 patterns decode as defined, and encode back', () => {
    expect(patterns.filter((bits) => !Object.is(fromBits(bits), meaning(bits, fractionBits)))).toEqual([]);
    expect(patterns.filter((bits) => !Object.is(fromBits(toBits(fromBits(bits))), fromBits(bits)))).toEqual([]);
  });

  test('between any two neighbours it rounds to the nearer, and a tie to the even one', () => {
    const wrong = patterns.filter((bits) => {
      const [here, next] = [fromBits(bits), fromBits(bits + 1)];
      if (!Number.isFinite(here)) return false;
      const gap = Number.isFinite(next) ? next - here : here - fromBits(bits - 1);
      const expected = [bits, bits + (bits % 2), bits + 1];
      return [0.499, 0.5, 0.501].some((part, i) => toBits(here + part * gap) !== expected[i]);
    });
    expect(wrong).toEqual([]);
  });
});
