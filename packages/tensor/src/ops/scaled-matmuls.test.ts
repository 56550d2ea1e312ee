import { describe, expect, test } from 'vitest';
import * as sn from '../index.js';
import { list } from '../testing/values.js';

const wavy = (shape, seed) =>
  sn.tensor(
    Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => Math.sin(seed + i * i) * (1 + (i % 7))),
    shape,
  );

function errorOf(actual, expected) {
  const [got, wanted] = [list(actual), list(expected)];
  expect(actual.shape).toEqual(expected.shape);
  return Math.hypot(...got.map((x, i) => x - wanted[i])) / Math.hypot(...wanted);
}

/** In float64, from the numbers that the bytes stand for. */
function reference(a, b, { transposeB, bias }) {
  const [left, right] = [a, b].map((x) => sn.cast(sn.dequantize(x), 'float64'));
  const product = sn.matmul(left, right, { transposeB });
  return bias ? sn.add(product, sn.cast(bias, 'float64')) : product;
}

// The 8-bit floats are what PyTorch's `to(torch.float8_e4m3fn)` and `to(torch.float8_e5m2)` give, after a clamp.
test.each([
  ['e4m3', [0x2a, 0xc5, 0x58, 0x01, 0x7e, 0x80], [0.3125, -3.25, 16, 2 ** -9, 448, -0]],
  ['e5m2', [0x35, 0xc3, 0x4c, 0x18, 0x7b, 0x80], [0.3125, -3.5, 16, 2 ** -9, 57344, -0]],
  ['int8', [0, -3, 17, 0, 127, 0], [0, -3, 17, 0, 127, 0]],
])('quantize to %s', (format, bytes, numbers) => {
  const quantized = sn.quantize(sn.tensor([0.6, -6.6, 34, 0.004, 1e6, -0]), format, { scale: 2 });
  expect(list(quantized.data)).toEqual(bytes);
  expect(list(sn.dequantize(quantized))).toEqual(numbers.map((x) => 2 * x));
});

test('the scale fits the largest magnitude, and is 1 for zeros', () => {
  const x = sn.tensor([-896, 7, 0, 0], [2, 2]);
  expect(list(sn.quantize(x, 'e4m3').scale)).toEqual([2]);
  const { data, scale } = sn.quantize(x, 'e4m3', { axis: -1 });
  expect([scale.shape, list(scale), list(data)]).toEqual([
    [2, 1],
    [2, 1],
    [0xfe, 0x46, 0, 0],
  ]);
});

// FP8 Tensor Cores keep only some 14 bits of their sums.
describe.each([
  ['e4m3', 'e4m3', 5e-4],
  ['e5m2', 'e4m3', 5e-4],
  ['e5m2', 'e5m2', 5e-4],
  ['int8', 'int8', 1e-6],
])('%s × %s', (first, second, tolerance) => {
  test('with one scale each, at odd sizes', () => {
    const [a, b] = [sn.quantize(wavy([5, 21], 1), first), sn.quantize(wavy([21, 7], 2), second)];
    expect(errorOf(sn.scaledMatmul(a, b), reference(a, b, {}))).toBeLessThan(tolerance);
  });

  test('compiled, with scales for rows and columns and a bias', () => {
    const weight = sn.quantize(wavy([32, 48], 3), second, { axis: 1 });
    const options = { transposeB: true, bias: wavy([32], 4) };
    const layer = sn.compile((x) => sn.scaledMatmul(sn.quantize(x, first, { axis: -1 }), weight, options));
    const x = wavy([2, 3, 48], 5);
    expect(errorOf(layer(x), reference(sn.quantize(x, first, { axis: -1 }), weight, options))).toBeLessThan(tolerance);
  });

  test('compiled, with constant scales for columns alone', () => {
    const weight = sn.quantize(wavy([16, 16], 6), second, { axis: 0 });
    const { data } = sn.quantize(wavy([4, 16], 7), first);
    const scale = sn.tensor(1);
    const layer = sn.compile((bytes) => sn.scaledMatmul({ data: bytes, scale, format: first }, weight));
    expect(errorOf(layer(data), reference({ data, scale, format: first }, weight, {}))).toBeLessThan(tolerance);
  });
});

test('empty operands give the bias, in the dtype that was asked for', () => {
  const [a, b] = [sn.quantize(sn.zeros([2, 0]), 'e4m3'), sn.quantize(sn.zeros([0, 2]), 'e4m3')];
  const y = sn.scaledMatmul(a, b, { bias: sn.tensor([1, 2]), dtype: 'bfloat16' });
  expect([y.dtype, list(y)]).toEqual(['bfloat16', [1, 2, 1, 2]]);
});

test.each([{}, { scale: 2 }])(
  'a gradient through quantize(x, format, %o) is an error, and one beside it is not',
  (options) => {
    const rounded = (x) => sn.dequantize(sn.quantize(x, 'e4m3', options));
    const x = sn.tensor([448, 4]);
    expect(() => sn.grad((w) => sn.sum(rounded(w)))(x)).toThrow('quantize: it has no gradient');
    expect(list(sn.grad((w) => sn.sum(sn.mul(w, rounded(sn.stopGradient(w)))))(x))).toEqual([448, 4]);
  },
);

const square = (format, options) => sn.quantize(wavy([4, 4], 0), format, options);

test.each([
  [() => square('fp8'), "quantize: the format must be one of 'int8', 'e4m3', 'e5m2', not 'fp8'"],
  [() => square('e4m3', { scale: 0 }), 'the scale must be positive'],
  [() => square('e4m3', { scale: 1, axis: 0 }), 'not both'],
  [() => square('e4m3', { scale: sn.ones([3]) }), 'the scale [3] does not broadcast to [4,4]'],
  [() => sn.scaledMatmul(wavy([4, 4], 0), square('int8')), 'it takes { data, scale, format }'],
  [() => sn.scaledMatmul(square('e4m3'), square('int8')), 'does not mix'],
  [() => sn.scaledMatmul(square('int8', { axis: 0 }), square('int8')), 'varies along the inner axis'],
  [() => sn.scaledMatmul(square('int8'), square('int8', { axis: 1 })), 'varies along the inner axis'],
  [() => sn.scaledMatmul(square('int8'), sn.quantize(wavy([3, 4], 0), 'int8')), 'inner sizes differ (int8[4,4] × int8'],
  [() => sn.scaledMatmul(square('int8'), square('int8'), { bias: sn.ones([3]) }), 'the bias must be [4], not [3]'],
  [() => sn.dequantize({ ...square('int8'), format: 'e4m3' }), 'e4m3 data is uint8, not int8'],
])('bad input %#', (call, message) => {
  expect(call).toThrow(message);
});
