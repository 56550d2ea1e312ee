import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { compute, given } from './testing/numbers.js';

const OPS = { ...s };
const of = (dtype, ...numbers) => given(numbers, [numbers.length], dtype);
const [LOW, HIGH] = [-(2 ** 31), 2 ** 31 - 1];

describe('floats', () => {
  test.each([
    ['exp', Math.LN2, 2],
    ['expm1', 1e-20, 1e-20],
    ['log', Math.E, 1],
    ['log1p', 1e-20, 1e-20],
    ['sqrt', 2.25, 1.5],
    ['rsqrt', 16, 0.25],
    ['sin', Math.PI / 6, 0.5],
    ['cos', Math.PI / 3, 0.5],
    ['tan', Math.PI / 4, 1],
    ['asin', 0.5, Math.PI / 6],
    ['acos', 0.5, Math.PI / 3],
    ['atan', 1, Math.PI / 4],
    ['sinh', Math.LN2, 0.75],
    ['cosh', Math.LN2, 1.25],
    ['tanh', Math.LN2, 0.6],
    ['asinh', 0.75, Math.LN2],
    ['acosh', 1.25, Math.LN2],
    ['atanh', 0.6, Math.LN2],
    ['sigmoid', Math.LN2, 2 / 3],
    ['erf', 1e-10, 1.1283791670955126e-10],
    ['erf', 0.5, 0.5204998778130465],
    ['erf', -1, -0.8427007929497149],
    ['erf', 3, 0.9999779095030014],
    ['erf', 5, 0.9999999999984626],
  ])('%s(%f)', (name, x, expected) => {
    expect(compute(OPS[name](of('float64', x)))[0] / expected).toBeCloseTo(1, 14);
  });

  test.each([
    [
      'round',
      [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.49999999999999994, 2 ** 52 + 1],
      [0, 2, 2, -0, -2, -2, 0, 2 ** 52 + 1],
    ],
    ['floor', [-1.5, 1.5], [-2, 1]],
    ['ceil', [-0.5, 1.5], [-0, 2]],
    ['trunc', [-1.5, 1.5], [-1, 1]],
    ['erf', [NaN, Infinity, -Infinity, -0], [NaN, 1, -1, -0]],
    ['sigmoid', [-1000, 1000, NaN], [0, 1, NaN]],
    ['rsqrt', [0, -0, -1, Infinity], [Infinity, -Infinity, NaN, 0]],
  ])('%s at the edges', (name, xs, expected) => {
    expect(compute(OPS[name](of('float64', ...xs)))).toEqual(expected);
  });

  test.each([
    ['pow', [1, -1, NaN, -8, -0, -2], [NaN, Infinity, 0, 0.5, -1, 3], [1, 1, 1, NaN, -Infinity, -8]],
    ['rem', [5.5, -5.5, 1, 1], [-2, 2, 0, Infinity], [1.5, -1.5, NaN, 1]],
    ['maximum', [NaN, 1, 1], [1, NaN, 2], [NaN, NaN, 2]],
    ['minimum', [NaN, 1, 1], [1, NaN, 2], [NaN, NaN, 1]],
    ['equal', [NaN, 0], [NaN, -0], [0, 1]],
    ['notEqual', [NaN, 0], [NaN, -0], [1, 0]],
    ['lessEqual', [NaN, 1, 2], [1, 1, 1], [0, 1, 0]],
    ['atan2', [0, -0, 1], [-1, -1, 0], [Math.PI, -Math.PI, Math.PI / 2]],
  ])('%s at the edges', (name, a, b, expected) => {
    expect(compute(OPS[name](of('float64', ...a), of('float64', ...b)))).toEqual(expected);
  });

  test.each([
    ['float16', 2048],
    ['bfloat16', 256],
    ['float32', 2 ** 24],
  ])('%s rounds after every op', (dtype, large) => {
    expect(compute(s.sub(s.add(of(dtype, large), 1), large))).toEqual([0]);
  });
});

describe('integers', () => {
  test.each([
    ['add', 'int8', [127], [1], [-128]],
    ['sub', 'uint32', [0], [1], [2 ** 32 - 1]],
    ['mul', 'int32', [HIGH], [HIGH], [1]],
    ['mul', 'uint64', [2n ** 64n - 1n], [3], [2n ** 64n - 3n]],
    ['div', 'int32', [7, -7, 1, LOW], [2, 2, 0, -1], [3, -3, 0, LOW]],
    ['div', 'int64', [-7, 1, -(2n ** 63n)], [2, 0, -1], [-3n, 0n, -(2n ** 63n)]],
    ['rem', 'int32', [7, -7, 1, LOW], [-2, 2, 0, -1], [1, -1, 0, 0]],
    ['pow', 'int32', [3, 2, -1, -1, 1, 0, 0, 3], [4, -1, -3, -2, -5, 0, -1, 21], [81, 0, -1, 1, 1, 1, 0, 1870418611]],
    ['pow', 'int64', [3], [39], [3n ** 39n]],
    ['shiftLeft', 'int8', [1, 1, 1], [7, 8, -1], [-128, 0, 0]],
    ['shiftLeft', 'uint32', [1, 1], [31, 32], [2 ** 31, 0]],
    ['shiftRight', 'int32', [-8, -8, 8, -8], [1, 32, 32, -1], [-4, -1, 0, -1]],
    ['shiftRight', 'uint32', [2 ** 31, 2 ** 31], [31, 32], [1, 0]],
    ['shiftRight', 'int64', [-8, 2n ** 62n], [64, 62], [-1n, 1n]],
    ['and', 'uint32', [2 ** 31 + 6], [2 ** 31 + 3], [2 ** 31 + 2]],
    ['or', 'int64', [2n ** 60n], [1], [2n ** 60n + 1n]],
    ['xor', 'bool', [0, 1, 1], [1, 1, 0], [1, 0, 1]],
    ['less', 'uint64', [2n ** 63n, 2n ** 53n], [1, 2n ** 53n + 1n], [0, 1]],
    ['floorDiv', 'int32', [7, -7, 7, -7, -6], [2, 2, -2, -2, 2], [3, -4, -4, 3, -3]],
    ['mod', 'int32', [7, -7, 7, -7, -6], [3, 3, -3, -3, 3], [1, 2, -2, -1, 0]],
  ])('%s of %s', (name, dtype, a, b, expected) => {
    expect(compute(OPS[name](of(dtype, ...a), of(dtype, ...b)))).toEqual(expected);
  });

  test('unary ops', () => {
    expect(compute(s.abs(of('int32', LOW, -1)))).toEqual([LOW, 1]);
    expect([compute(s.neg(of('uint8', 1))), compute(s.not(of('uint8', 1))), compute(s.not(of('bool', 1, 0)))]).toEqual([
      [255],
      [254],
      [0, 1],
    ]);
  });
});

test.each([
  ['float32', 'int32', [1.9, -1.9, NaN, 1e10, -Infinity], [1, -1, 0, HIGH, LOW]],
  ['float16', 'uint8', [-3, 255.5, 300], [0, 255, 255]],
  ['float64', 'int64', [2 ** 63, -1e30, NaN], [2n ** 63n - 1n, -(2n ** 63n), 0n]],
  ['float32', 'bool', [0, -0, 1e-30, NaN], [0, 0, 1, 1]],
  ['int32', 'uint8', [257, -1], [1, 255]],
  ['int32', 'uint64', [-1], [2n ** 64n - 1n]],
  ['int64', 'int32', [2n ** 60n + 5n, 2n ** 31n], [5, LOW]],
  ['int64', 'bool', [2n ** 32n, 0], [1, 0]],
  ['int32', 'float16', [2049, 2051, 70_000], [2048, 2052, Infinity]],
  ['bool', 'float64', [0, 1], [0, 1]],
])('a cast from %s to %s', (from, to, numbers, expected) => {
  expect(compute(s.cast(of(from, ...numbers), to))).toEqual(expected);
});
