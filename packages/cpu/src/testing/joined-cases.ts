// Contractions whose steps take in the work around them: quantised layers, activations, gates and concatenations.

import * as s from '@sinter/core';
import { type Case, caseOf, input, weight } from './case.js';

type Format = 'int8' | 'uint8' | 'e4m3';

const number = (value: number, dtype: s.DType = 'float32'): s.Value => s.literal(value, dtype);
const pads = (...counts: number[]): s.Pads => counts.map((count) => [count, count]);

/** As ONNX's QuantizeLinear and DequantizeLinear are lowered. */
export const quantized = (x: s.Value, scale: number, zero = 0, format: Format = 'int8'): s.Value =>
  format === 'e4m3' ? s.toFloat8(s.div(x, scale), format) : s.quantize(x, number(scale), number(zero, format), format);

export const dequantized = (data: s.Value, scale: number | s.Value, zero = 0, format?: Format): s.Value => {
  const factor = typeof scale === 'number' ? number(scale) : scale;
  return format === 'e4m3'
    ? s.mul(s.fromFloat8(data, format), factor)
    : s.dequantize({ data, zero: number(zero, data.dtype) }, factor);
};

/** With powers of two for scales, and even zero points, every way of computing these cases gives the same bits. */
const scales = (count: number) => weight([count], 'float32', [2 ** -7, 2 ** -8, 2 ** -6]);
const biases = (count: number) => weight([count], 'float32', { from: -9, to: 9, whole: true });
const ALL_BYTES = { from: -128, to: 127 };
const filters = (...shape: number[]) => [
  weight(shape, 'int8', { from: -9, to: 9 }),
  scales(shape[0]),
  biases(shape[0]),
];

function layer(x: s.Value, [filter, scale, bias]: readonly s.Value[], options: s.ConvOptions = {}): s.Value {
  const each = s.reshape(
    scale,
    filter.shape.map((size, axis) => (axis === 0 ? size : 1)),
  );
  return s.add(s.conv(x, dequantized(filter, each), options), bias);
}

/** Small numbers, whose sums FP8 Tensor Cores hold exactly. */
const E4M3 = [0x38, 0xb8, 0x40, 0x30, 0xc0, 0, 0xb0];

export const BYTE_CASES: readonly Case[] = [
  caseOf(
    'bytes: a residual block',
    [input([2, 9, 10, 32], 'int8', ALL_BYTES), ...filters(48, 3, 3, 32), ...filters(32, 1, 1, 48)],
    (bytes, ...rest) => {
      const x = dequantized(bytes, 0.5, -128);
      const inner = quantized(layer(x, rest, { pads: pads(1, 1) }), 1, -128);
      const branch = dequantized(quantized(layer(dequantized(inner, 1, -128), rest.slice(3)), 0.5, 6), 0.5, 6);
      return quantized(s.relu(s.add(branch, x)), 1, -20);
    },
  ),
  caseOf(
    'bytes: a strided stem and its pooling, in uint8',
    [input([2, 21, 18, 3], 'uint8', { from: 0, to: 255 }), ...filters(24, 7, 7, 3)],
    (bytes, ...rest) => {
      const y = layer(dequantized(bytes, 0.25, 114), rest, { strides: [2, 2], pads: pads(3, 3) });
      const x = dequantized(quantized(y, 0.25, 100, 'uint8'), 0.25, 100);
      return quantized(s.maxPool(x, [3, 3], { strides: [2, 2], pads: pads(1, 1) }), 0.25, 100, 'uint8');
    },
  ),
  caseOf(
    'bytes: uneven in every way, into floats',
    [input([3, 4, 7, 6, 20], 'int8', ALL_BYTES), ...filters(135, 2, 3, 2, 20)],
    (bytes, ...rest) =>
      layer(dequantized(bytes, 2, 3), rest, {
        strides: [1, 2, 1],
        dilations: [2, 1, 3],
        pads: [
          [0, 1],
          [2, 0],
          [1, 3],
        ],
      }),
  ),
  caseOf('bytes: depthwise', [input([2, 8, 9, 24], 'int8', ALL_BYTES), ...filters(24, 3, 3, 1)], (bytes, ...rest) => {
    const y = layer(dequantized(bytes, 1, -128), rest, { groups: 24, pads: pads(1, 1) });
    return quantized(s.minimum(s.relu(y), 6), 2 ** -4);
  }),
  caseOf(
    'bytes: a matmul with a scale for each column',
    [
      input([3, 50, 160], 'uint8', { from: 0, to: 255 }),
      weight([160, 72], 'int8', { from: -9, to: 9 }),
      scales(72),
      biases(72),
    ],
    (bytes, w, scale, bias) =>
      s.cast(s.add(s.matmul(dequantized(bytes, 0.5, 120), dequantized(w, scale)), bias), 'float16'),
  ),
];

/** They need a precision that allows Tensor Cores. */
export const FLOAT8_CASES: readonly Case[] = [
  caseOf(
    'e4m3: a convolution',
    [input([2, 6, 7, 24], 'uint8', E4M3), weight([40, 3, 3, 24], 'uint8', E4M3.slice(1))],
    (x, w) =>
      quantized(
        s.conv(dequantized(x, 2, 0, 'e4m3'), dequantized(w, 0.25, 0, 'e4m3'), { pads: pads(1, 1) }),
        0.5,
        0,
        'e4m3',
      ),
  ),
  caseOf('e4m3: a matmul', [input([70, 48], 'uint8', E4M3), weight([48, 32], 'uint8', E4M3.slice(2))], (x, w) =>
    s.cast(s.matmul(dequantized(x, 2, 0, 'e4m3'), dequantized(w, 0.25, 0, 'e4m3')), 'float16'),
  ),
];

const silu = (x: s.Value): s.Value => s.inFullWidth(x, (wide) => s.mul(wide, s.sigmoid(wide)));
const SMALL = { from: -0.2, to: 0.2 };
const within = (tolerance: number, testCase: Case): Case => ({ ...testCase, tolerance });

export const JOINED_CASES: readonly Case[] = [
  caseOf(
    'joined: a matmul and its GELU',
    [input([150, 200], 'float16'), weight([136, 200], 'float16', SMALL), weight([136], 'float16')],
    (x, w, bias) => s.gelu(s.add(s.matmul(x, w, { transposeB: true }), bias)),
  ),
  caseOf(
    'joined: a gate, a convolution and a scaled residual',
    [
      input([3, 5, 6, 40], 'float16'),
      input([3, 1, 1, 40], 'float16'),
      weight([24, 1, 1, 40], 'float16'),
      input([3, 5, 6, 24], 'float16'),
    ],
    (x, gate, w, skip) => s.add(s.mul(s.conv(s.mul(x, gate), w), 0.5), skip),
  ),
  caseOf(
    'joined: a depthwise convolution and its SiLU',
    [input([2, 7, 6, 16], 'float16'), weight([16, 3, 3, 1], 'float16')],
    (x, w) => silu(s.conv(x, w, { groups: 16, pads: pads(1, 1) })),
  ),
  caseOf(
    'joined: a concatenation, a 3D convolution and its SiLU',
    [
      input([1, 5, 9, 18, 16], 'float16'),
      weight([16], 'float16'),
      input([1, 5, 9, 18, 8], 'float16'),
      weight([20, 3, 3, 3, 24], 'float16', SMALL),
    ],
    (a, bias, b, w) => silu(s.conv(s.concat([s.add(a, bias), b], 4), w, { pads: pads(1, 1, 1) })),
  ),
].map((testCase) => within(2e-3, testCase));
