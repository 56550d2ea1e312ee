import type { ConvOptions, DType, MatmulOptions, Shape, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input, POSITIVE, weight } from './case.js';
import { padsOf } from './view-cases.js';

const matmulCase = (name: string, a: Shape, b: Shape, dtype: DType = 'float32', options: MatmulOptions = {}): Case =>
  caseOf(`matmul: ${name}, ${dtype}`, [input(a, dtype), input(b, dtype)], (x, y) => s.matmul(x, y, options));

const shapeOf = (x: Shape, filter: Shape, options: ConvOptions): Shape =>
  s.conv(s.parameter(input(x)), s.parameter(input(filter)), options).shape;

/** The convolution and both of its gradients. */
function convCase(
  name: string,
  shape: Shape,
  filter: Shape,
  options: ConvOptions = {},
  dtype: DType = 'float32',
): Case {
  const inputs = [shape, filter, shapeOf(shape, filter, options)].map((sizes) => input(sizes, dtype));
  return caseOf(`conv: ${name}, ${dtype}`, inputs, (x, w, dy) => [
    s.conv(x, w, options),
    s.convData(dy, w, shape, options),
    s.convFilter(x, dy, filter, options),
  ]);
}

type Tail = (y: Value, bias: Value, residual: Value) => Value;

const TAILS: Record<string, Tail> = {
  bias: (y, bias) => s.add(y, bias),
  relu: (y) => s.relu(y),
  residual: (y, _, residual) => s.add(y, residual),
  'bias and relu': (y, bias) => s.relu(s.add(y, bias)),
  'bias and relu6': (y, bias) => s.relu6(s.add(y, bias)),
  'bias, residual and relu': (y, bias, residual) => s.relu(s.add(s.add(y, bias), residual)),
};
const EVERY_TAIL = Object.keys(TAILS);

/** One contraction for each tail. Each has weights of its own, or they would be merged and then not fuse. */
function epilogueCase(
  name: string,
  [shape, weights]: Shape[],
  contraction: (x: Value, w: Value) => Value,
  dtype: DType,
  tails = EVERY_TAIL,
): Case {
  const result = contraction(s.parameter(input(shape)), s.parameter(input(weights))).shape;
  const inputs = [input(shape, dtype, { from: -3, to: 3 }), weight(result.slice(-1), dtype), input(result, dtype)];
  return caseOf(
    `${name}, ${dtype}`,
    [...inputs, ...tails.map(() => weight(weights, dtype))],
    (x, bias, residual, ...ws) => tails.map((tail, i) => TAILS[tail](contraction(x, ws[i]), bias, residual)),
  );
}

/** Finite in both formats, and of both signs. */
const BYTES = [0x38, 0xb1, 0x01, 0x44, 0x00, 0xc7, 0x2d, 0x8a, 0x3f, 0xbb, 0x49];
const SAME = { pads: padsOf(1, 1, 1, 1) };
const convWith = (options: ConvOptions) => (x: Value, w: Value) => s.conv(x, w, options);
const LAST_TAILS = EVERY_TAIL.slice(-2);

export const CONTRACTION_CASES: readonly Case[] = [
  matmulCase('aligned', [64, 32], [32, 48]),
  matmulCase('odd sizes', [13, 7], [7, 5]),
  matmulCase('a row', [1, 100], [100, 24]),
  matmulCase('a column', [24, 100], [100]),
  matmulCase('an outer product', [9, 1], [1, 6]),
  matmulCase('deep', [4, 3000], [3000, 6]),
  matmulCase('batched', [2, 3, 9, 16], [2, 3, 16, 10]),
  matmulCase('one left matrix for a batch', [6, 8], [5, 8, 7]),
  matmulCase('one right matrix for a transposed batch', [5, 8, 6], [8, 7], 'float32', { transposeA: true }),
  matmulCase('crossed batches', [3, 1, 4, 5], [2, 6, 5], 'float32', { transposeB: true }),
  matmulCase('both transposed', [2, 24, 16], [2, 8, 24], 'float16', { transposeA: true, transposeB: true }),
  matmulCase('odd sizes', [13, 7], [7, 5], 'float16'),
  matmulCase('aligned', [32, 64], [64, 16], 'bfloat16'),
  matmulCase('odd sizes', [3, 5, 11], [3, 11, 2], 'float64'),
  caseOf(
    'matmul: padded, with a bias, a softmax and a second matmul',
    [
      input([129, 130], 'float16', POSITIVE),
      weight([130, 131], 'float16', { from: 0, to: 0.01 }),
      weight([131], 'float16'),
    ],
    (x, w, bias) => {
      const shares = s.softmax(s.add(s.matmul(x, w), bias), 1);
      return [shares, s.matmul(shares, x, { transposeA: true })];
    },
  ),
  caseOf(
    'matmul: int8 summed in int32',
    [input([2, 18, 64], 'int8'), input([64, 24], 'int8'), input([2, 24, 64], 'int8')],
    (a, b, c) => {
      const [x, w, y] = [a, b, c].map((value) => s.cast(value, 'int32'));
      return [s.matmul(x, w), s.matmul(x, y, { transposeB: true })];
    },
  ),
  caseOf('matmul: e5m2', [input([18, 40], 'uint8', BYTES), input([24, 40], 'uint8', BYTES)], (a, b) =>
    s.float8Matmul(a, b, ['e5m2', 'e5m2']),
  ),
  // FP8 Tensor Cores keep 14 bits of a sum, which hold these exactly.
  caseOf(
    'matmul: e4m3 by e5m2',
    [
      input([18, 40], 'uint8', [0x38, 0xb9, 0x3a, 0x3b, 0xbc, 0x3d, 0xbe, 0x3f, 0]),
      input([24, 40], 'uint8', [0x3c, 0xbd, 0x3e, 0x3f, 0xbc, 0x3d, 0xbf]),
    ],
    (a, b) => s.float8Matmul(a, b, ['e4m3', 'e5m2']),
  ),
  matmulCase('wrapping', [9, 40], [6, 40], 'int8', { transposeB: true }),
  caseOf(
    'matmul: integers beyond the exact range of floats',
    [
      input([2, 5, 6], 'int32', { from: 2 ** 24, to: 2 ** 25 }),
      input([6, 3], 'int32', { from: -(2 ** 30), to: 2 ** 30 }),
    ],
    (a, b) => [s.matmul(a, b), s.matmul(s.cast(a, 'int64'), s.cast(b, 'int64'))],
  ),
  caseOf(
    'matmul: a matrix by itself, and by run-time data',
    [input([4, 4]), input([4, 4], 'float32', undefined, 'scalar')],
    (x, y) => [s.matmul(x, s.transpose(x, [1, 0])), s.matmul(x, y)],
  ),
  caseOf('matmul: operands that are misaligned views', [input([4100]), input([4100], 'float16')], (...flats) =>
    flats.map((flat) => {
      const [a, b] = [1, 2].map((start) => s.reshape(s.narrow(flat, 0, start, 4096), [64, 64]));
      return s.add(s.matmul(a, b), s.narrow(flat, 0, 4, 64));
    }),
  ),
  epilogueCase(
    'matmul: every epilogue',
    [
      [16, 24],
      [24, 32],
    ],
    s.matmul,
    'float32',
  ),
  epilogueCase(
    'matmul: every epilogue, odd sizes',
    [
      [7, 19],
      [19, 5],
    ],
    s.matmul,
    'float16',
  ),
  epilogueCase(
    'matmul: epilogues of a batch',
    [
      [3, 8, 16],
      [3, 16, 8],
    ],
    s.matmul,
    'bfloat16',
    LAST_TAILS,
  ),
  epilogueCase(
    'matmul: epilogues',
    [
      [5, 12],
      [12, 6],
    ],
    s.matmul,
    'float64',
    LAST_TAILS,
  ),

  convCase('1D', [2, 19, 8], [16, 3, 8], { pads: padsOf(1, 1) }),
  convCase('1D, strided, dilated and grouped', [3, 30, 6], [9, 4, 2], {
    strides: [3],
    dilations: [2],
    pads: padsOf(0, 4),
    groups: 3,
  }),
  convCase('3×3', [2, 10, 9, 16], [8, 3, 3, 16], SAME),
  convCase('3×3', [5, 8, 8, 16], [24, 3, 3, 16], SAME, 'float16'),
  convCase('3×3, odd channels', [2, 7, 6, 5], [7, 3, 3, 5], SAME, 'bfloat16'),
  convCase('3×3', [1, 6, 7, 3], [4, 3, 3, 3], SAME, 'float64'),
  convCase('a stem of 3 channels', [2, 20, 20, 3], [16, 7, 7, 3], { strides: [2, 2], pads: padsOf(3, 3, 3, 3) }),
  convCase(
    'a stem of 3 channels',
    [1, 16, 16, 3],
    [8, 3, 3, 3],
    { strides: [2, 2], pads: padsOf(0, 1, 0, 1) },
    'float16',
  ),
  convCase('1×1', [7, 5, 5, 32], [16, 1, 1, 32]),
  convCase('1×1, strided', [2, 7, 8, 16], [8, 1, 1, 16], { strides: [2, 2] }, 'float16'),
  convCase('1×1, padded', [2, 4, 4, 8], [8, 1, 1, 8], { pads: padsOf(1, 0, 0, 2) }),
  convCase('uneven in every way', [2, 11, 12, 4], [6, 2, 3, 4], {
    strides: [3, 1],
    dilations: [1, 2],
    pads: padsOf(0, 2, 3, 1),
  }),
  convCase('rows that no window reaches', [1, 9, 9, 4], [4, 2, 2, 4], { strides: [4, 4] }),
  convCase('groups', [2, 6, 6, 16], [8, 3, 3, 4], { ...SAME, groups: 4 }),
  convCase('depthwise', [2, 9, 9, 16], [16, 3, 3, 1], { ...SAME, groups: 16 }),
  convCase(
    'depthwise, strided',
    [2, 9, 9, 8],
    [8, 5, 5, 1],
    { strides: [2, 2], pads: padsOf(1, 2, 1, 2), groups: 8 },
    'float16',
  ),
  convCase('depthwise with a multiplier', [1, 7, 7, 3], [6, 3, 3, 1], { dilations: [2, 2], groups: 3 }),
  convCase('one channel and one filter', [1, 1, 9, 1], [1, 1, 3, 1]),
  convCase('a window as large as the image', [3, 4, 4, 8], [5, 4, 4, 8]),
  convCase('3D', [1, 6, 5, 7, 8], [8, 3, 3, 3, 8], { pads: padsOf(1, 1, 1, 1, 1, 1) }),
  convCase('3D, uneven', [2, 5, 6, 7, 4], [6, 1, 3, 2, 2], {
    strides: [2, 1, 2],
    dilations: [1, 2, 1],
    pads: padsOf(0, 0, 2, 1, 0, 1),
    groups: 2,
  }),
  convCase('3D', [1, 4, 6, 6, 8], [8, 1, 3, 3, 8], {}, 'bfloat16'),
  epilogueCase(
    'conv: every epilogue',
    [
      [2, 6, 6, 8],
      [16, 3, 3, 8],
    ],
    convWith(SAME),
    'float32',
  ),
  epilogueCase(
    'conv: every epilogue',
    [
      [5, 6, 6, 8],
      [8, 3, 3, 8],
    ],
    convWith(SAME),
    'float16',
  ),
  epilogueCase(
    'conv: every epilogue of a 1×1',
    [
      [2, 5, 5, 16],
      [24, 1, 1, 16],
    ],
    convWith({}),
    'float32',
  ),
  epilogueCase(
    'conv: depthwise epilogues',
    [
      [2, 7, 7, 8],
      [8, 3, 3, 1],
    ],
    convWith({ ...SAME, groups: 8 }),
    'float32',
    LAST_TAILS,
  ),
  epilogueCase(
    'conv: 1D epilogues, odd channels',
    [
      [2, 9, 3],
      [5, 3, 3],
    ],
    convWith({}),
    'bfloat16',
    LAST_TAILS,
  ),
  epilogueCase(
    'conv: 3D epilogues',
    [
      [1, 4, 4, 4, 4],
      [4, 2, 2, 2, 4],
    ],
    convWith({}),
    'float64',
    LAST_TAILS,
  ),
  caseOf(
    'conv: a channels-first residual block',
    [
      input([2, 8, 9, 9]),
      weight([8, 8, 3, 3]),
      weight([8, 8, 1, 1]),
      weight([8, 1, 1]),
      weight([8, 1, 1], 'float32', POSITIVE),
    ],
    (x, first, second, mean, variance) => {
      const layer = (y: Value, w: Value, options: ConvOptions): Value => {
        const convolved = s.toChannelsFirst(s.conv(s.toChannelsLast(y), s.toChannelsLast(w), options));
        return s.batchNorm(convolved, { mean, variance, scale: variance, offset: mean, epsilon: 1e-5 });
      };
      const hidden = s.relu(layer(x, first, SAME));
      return s.mean(s.relu(s.add(layer(hidden, second, {}), hidden)), [2, 3]);
    },
  ),
];
