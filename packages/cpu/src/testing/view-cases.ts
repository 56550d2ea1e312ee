import type { DType, Shape, SlidingOptions, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input } from './case.js';

/** Pads from a flat list: before and after the first axis, then the second, and so on. */
export const padsOf = (...counts: number[]): s.Pads =>
  Array.from({ length: counts.length / 2 }, (_, axis) => [counts[2 * axis], counts[2 * axis + 1]]);

function chain(x: Value): Value {
  const transposed = s.reshape(s.transpose(x, [2, 0, 1]), [6, 4, 5]);
  const cut = s.slice(transposed, [5, 0, 4], [3, 4, 3], [-2, 1, -2]);
  const padded = s.pad(cut, padsOf(1, 0, 0, 2, 2, 1), 1);
  return s.concat([padded, s.broadcastTo(s.narrow(padded, 1, 1, 1), [2, 4, 2, 6]), padded].map(asRows), 0);
}

const asRows = (x: Value): Value => s.reshape(x, [-1, 6]);

function windowCase(name: string, shape: Shape, window: Shape, options: SlidingOptions, dtype: DType): Case {
  const windows = s.unfold(s.parameter({ shape, dtype }), window, options).shape;
  return caseOf(`windows: unfold and fold ${name}`, [input(shape, dtype), input(windows, dtype)], (x, gradient) => [
    s.unfold(x, window, options, 7),
    s.fold(gradient, s.spatialOf(shape), options),
  ]);
}

const ORDERS = ['021', '102', '120', '201', '210'].map((digits) => [...digits].map(Number));

export const VIEW_CASES: readonly Case[] = [
  ...(['float32', 'bool', 'float16', 'int64'] as const).map((dtype) =>
    caseOf(`views: a chain of all kinds, ${dtype}`, [input([4, 10, 3], dtype)], chain),
  ),
  caseOf('views: every transpose, odd sizes', [input([3, 5, 7])], (x) => ORDERS.map((order) => s.transpose(x, order))),
  caseOf('views: every transpose, even sizes', [input([8, 16, 24], 'bfloat16')], (x) =>
    ORDERS.map((order) => s.transpose(x, order)),
  ),
  caseOf('views: a large matrix transposed', [input([257, 130])], (x) => s.transpose(x, [1, 0])),
  caseOf('views: an image to channels last, padded', [input([2, 3, 20, 36])], (x) =>
    s.cast(s.padAxis(s.toChannelsLast(x), -1, 0, 1), 'float16'),
  ),
  caseOf('views: rank 6', [input([2, 3, 2, 4, 1, 5], 'uint8')], (x) => s.transpose(x, [5, 0, 3, 4, 1, 2])),
  caseOf('views: a matrix and its transpose', [input([12, 12])], (x) => s.sub(s.exp(x), s.transpose(s.exp(x), [1, 0]))),
  caseOf('views: slices at every alignment', [input([6, 24])], (x) =>
    [0, 1, 2, 3, 4, 8].map((start) => s.narrow(x, 1, start, 16)),
  ),
  caseOf('views: 16-bit slices of rows of odd length', [input([6, 27], 'float16')], (x) =>
    [0, 1, 4, 8].map((start) => s.narrow(x, 1, start, 16)),
  ),
  caseOf('views: reversed and strided', [input([8, 16], 'int16')], (x) => [
    s.reverse(x, [0]),
    s.reverse(x, [1]),
    s.reverse(x, [0, 1]),
    s.tile(s.slice(x, [1, 14], [4, 4], [2, -4]), [2, 4]),
  ]),
  caseOf('views: pads at every alignment', [input([5, 8])], (x) =>
    [0, 1, 4, 7, 8].map((before) => s.pad(s.exp(x), padsOf(before % 3, 2 - (before % 3), before, 8 - before), -3)),
  ),
  caseOf('views: nested pads with special fills', [input([3, 4]), input([3, 4], 'int64')], (x, big) => [
    s.pad(s.add(s.pad(x, padsOf(1, 0, 0, 1), -Infinity), 1), padsOf(0, 1, 2, 0), NaN),
    s.pad(big, padsOf(1, 1, 2, 1), -(2n ** 63n)),
  ]),
  caseOf('views: concat on every axis', [input([4, 4, 8]), input([4, 4, 8])], (a, b) =>
    [0, 1, 2].map((axis) => s.concat([a, s.neg(b), s.narrow(b, axis, 0, 0), s.mul(a, b)], axis)),
  ),
  caseOf(
    'views: concat of uneven parts',
    [1, 4, 3, 8].map((n) => input([5, n], 'float16')),
    (...parts) => [s.concat(parts, 1), s.concat([s.concat(parts.slice(2), 1), s.full([5, 5], 2, 'float16')], 1)],
  ),
  caseOf('views: concat of 40 parts', Array(40).fill(input([3, 2], 'int8')), (...parts) => s.concat(parts, 1)),
  caseOf('views: outputs that are inputs, repeats, constants or empty', [input([5, 3]), input([0, 3])], (x, empty) => {
    const y = s.neg(x);
    return [
      x,
      y,
      s.reshape(y, [15]),
      y,
      s.full([15], 3, 'uint16'),
      empty,
      s.matmul(empty, empty, { transposeA: true }),
    ];
  }),
  caseOf('views: iota', [], () => {
    const square = s.less(s.reshape(s.iota(9), [9, 1]), s.iota(9));
    return [s.iota(81), square, s.cast(s.reverse(s.iota(81), [0]), 'float32')];
  }),
  windowCase('1D', [2, 17, 3], [4], { strides: [3], dilations: [2], pads: padsOf(3, 1) }, 'float32'),
  windowCase('2D', [2, 9, 8, 8], [3, 2], { strides: [2, 1], dilations: [1, 3], pads: padsOf(0, 2, 1, 0) }, 'float16'),
  windowCase('3D', [1, 5, 4, 6, 2], [2, 3, 2], { strides: [1, 2, 3], pads: padsOf(1, 0, 2, 2, 0, 1) }, 'int32'),
  windowCase('with gaps', [2, 11, 10, 4], [2, 2], { strides: [4, 3], pads: padsOf(3, 0, 0, 0) }, 'float64'),
  caseOf('windows: pooling', [input([2, 13, 12, 16])], (x) => {
    const options = { strides: [2, 2], pads: padsOf(1, 1, 0, 1) };
    return [s.maxPool(x, [3, 3], options), s.averagePool(x, [3, 3], options)];
  }),
  caseOf('windows: pooling of 3 channels, float16', [input([2, 7, 6, 5, 3], 'float16')], (x) => {
    const options = { strides: [2, 1, 2], dilations: [1, 2, 1], pads: padsOf(1, 0, 1, 1, 0, 1) };
    return [s.maxPool(x, [2, 2, 2], options), s.averagePool(x, [2, 2, 2], { ...options, countedPads: options.pads })];
  }),
  caseOf(
    'windows: max pooling of non-finite values',
    [input([1, 8, 1], 'float32', [-Infinity, -Infinity, 1, NaN, 3])],
    (x) => s.maxPool(x, [2], { pads: padsOf(1, 1) }),
  ),
  caseOf('windows: winners of a pool, and a fold of them', [input([2, 8, 8, 4])], (x) => {
    const options = { strides: [2, 2], pads: padsOf(1, 1, 1, 1) };
    const windows = s.unfold(x, [3, 3], options, -Infinity);
    const wins = s.cast(s.equal(windows, s.max(windows, [3, 4], true)), 'float32');
    return [s.argmax(windows, [3, 4]), s.mul(s.fold(wins, [8, 8], options), x)];
  }),
  caseOf('windows: local response normalisation', [input([3, 4, 19])], (x) =>
    s.lrn(x, { before: 2, after: 2, bias: 1, alpha: 0.5, beta: 0.75 }),
  ),
];
