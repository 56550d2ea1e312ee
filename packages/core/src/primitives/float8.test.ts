import { describe, expect, test } from 'vitest';
import { evaluate } from '../../../cpu/src/evaluate.js';
import { FLOAT8 } from '../float8.js';
import { parameter } from '../value.js';
import { fromFloat8, toFloat8 } from './float8.js';

function applied(convert, format, data, dtype) {
  const x = parameter({ shape: [data.length], dtype });
  return [...evaluate({ parameters: [x], outputs: [convert(x, format)] }, [data])[0]];
}

const decoded = (format, bytes) => applied(fromFloat8, format, Uint8Array.from(bytes), 'uint8');
const encoded = (format, numbers) => applied(toFloat8, format, Float32Array.from(numbers), 'float32');

test('bytes stand for the numbers of the specification', () => {
  const bytes = [0x00, 0x80, 0x01, 0x07, 0x08, 0x38, 0xbc, 0x7b, 0x7c, 0x7e, 0xff];
  expect(decoded('e4m3', bytes)).toEqual([0, -0, 2 ** -9, 7 * 2 ** -9, 2 ** -6, 1, -1.5, 352, 384, 448, NaN]);
  expect(decoded('e5m2', bytes)).toEqual([0, -0, 2 ** -16, 7 * 2 ** -16, 2 ** -13, 0.5, -1, 57344, Infinity, NaN, NaN]);
});

describe.each(['e4m3', 'e5m2'])('%s', (format) => {
  const { last } = FLOAT8[format];
  const codes = Array.from({ length: last + 1 }, (_, code) => code);
  const numbers = decoded(format, codes);
  const between = (share) => numbers.slice(1).map((next, i) => numbers[i] + share * (next - numbers[i]));

  test('every finite number keeps its byte', () => {
    expect(encoded(format, numbers)).toEqual(codes);
    expect(
      encoded(
        format,
        numbers.map((x) => -x),
      ),
    ).toEqual(codes.map((code) => code + 0x80));
  });

  test('other numbers go to the nearest, and ties to the even one', () => {
    for (const share of [1e-6, 0.4999]) expect(encoded(format, between(share))).toEqual(codes.slice(0, -1));
    for (const share of [0.5001, 1 - 1e-6]) expect(encoded(format, between(share))).toEqual(codes.slice(1));
    expect(encoded(format, between(0.5))).toEqual(codes.slice(0, -1).map((code) => code + (code % 2)));
  });

  test('large numbers saturate, and NaN stays', () => {
    expect(encoded(format, [1e9, Infinity, -Infinity, NaN, 1e-42])).toEqual([last, last, last + 0x80, 0x7f, 0]);
  });
});
