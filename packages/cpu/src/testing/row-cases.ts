import type { DType, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input, POSITIVE, weight } from './case.js';

export function layerNorm(x: Value, scale?: Value, offset?: Value, axes = [-1]): Value {
  return s.inFullWidth(x, (wide) => {
    const [mean, variance] = [s.mean(wide, axes, true), s.variance(wide, axes, true)];
    return s.batchNorm(wide, { mean, variance, scale, offset, epsilon: 1e-5 });
  });
}

/** Softmax as PyTorch exports it within attention, where a row that is wholly masked gives zeros. */
export function guardedSoftmax(scores: Value): Value {
  const weights = s.softmax(scores);
  return s.where(s.equal(weights, weights), weights, 0);
}

const softmaxCase = (count: number, length: number, dtype: DType = 'float32'): Case =>
  caseOf(`rows: softmax of ${count} × ${length}, ${dtype}`, [input([count, length], dtype)], (x) => s.softmax(x));

const residualCase = (count: number, length: number, dtype: DType): Case =>
  caseOf(
    `rows: layer norm of ${count} × ${length} after a residual, ${dtype}`,
    [input([count, length], dtype), input([count, length]), weight([length]), weight([length])],
    (x, residual, scale, offset) => {
      const total = s.add(s.cast(x, 'float32'), residual);
      const y = layerNorm(total, scale, offset);
      return [total, y, s.cast(y, 'float16'), s.variance(total, [1])];
    },
  );

const projections = (name: string, transposeB: boolean): Case =>
  caseOf(
    `rows: merged matmuls, ${name}`,
    [
      input([2, 5, 12]),
      ...[16, 8, 8].map((columns) => weight(transposeB ? [columns, 12] : [12, columns])),
      weight([16]),
      weight([8]),
    ],
    (x, wq, wk, wv, bq, bv) => {
      const [q, k, v] = [wq, wk, wv].map((w) => s.matmul(x, w, { transposeB }));
      const heads = (y: Value): Value => s.transpose(s.reshape(y, [2, 5, -1, 4]), [0, 2, 1, 3]);
      return s.attention(heads(s.add(q, bq)), heads(k), heads(s.add(v, bv)));
    },
  );

/** The lengths give teams of one thread, part of a warp, a warp and several, with rows in registers and not. */
export const ROW_CASES: readonly Case[] = [
  softmaxCase(300, 2),
  softmaxCase(70, 4),
  softmaxCase(9, 77),
  softmaxCase(37, 128),
  softmaxCase(37, 128, 'float16'),
  softmaxCase(1, 1000),
  softmaxCase(5, 1025),
  softmaxCase(2, 4096, 'bfloat16'),
  softmaxCase(2, 9000),
  softmaxCase(6, 130, 'float64'),
  softmaxCase(2, 20000),
  residualCase(7, 768, 'float32'),
  residualCase(7, 768, 'float16'),
  residualCase(24, 24, 'float32'),
  residualCase(2, 5004, 'float16'),
  caseOf(
    'rows: scaled and masked scores, one row of them wholly',
    [input([2, 3, 3, 40], 'float16'), input([2, 1, 1, 40]), input([3, 1], 'float32', [0, -Infinity, -1])],
    (scores, bias, mask) => guardedSoftmax(s.add(s.add(s.mul(s.cast(scores, 'float32'), 0.125), bias), mask)),
  ),
  caseOf(
    'rows: NaN and infinity stay in their rows',
    [input([5, 3], 'float32', [1, 2, 3, NaN, 0, 1, 2, 1, Infinity])],
    (x) => s.logSoftmax(x),
  ),
  caseOf('rows: RMS norm of large float16', [input([5, 1024], 'float16', { from: 9000, to: 10000 })], (x) =>
    s.inFullWidth(x, (wide) => s.mul(wide, s.rsqrt(s.mean(s.square(wide), [1], true)))),
  ),
  caseOf('rows: a group norm', [input([2, 6, 5, 4]), weight([6, 1, 1])], (x, scale) =>
    s.mul(s.reshape(layerNorm(s.reshape(x, [2, 3, 2, 5, 4]), undefined, undefined, [2, 3, 4]), x.shape), scale),
  ),
  caseOf('rows: views before a softmax', [input([30, 7]), input([7, 5])], (x, y) =>
    s.softmax(s.padAxis(s.concat([s.transpose(x, [1, 0]), y], 1), 1, 2, 3)),
  ),
  caseOf('rows: a layer norm of gathered rows', [input([9, 48]), input([4], 'int32', [8, 0, 3, 3])], (table, ids) =>
    layerNorm(s.gather(table, ids, 0)),
  ),
  caseOf('rows: the gradient of a softmax', [input([11, 96], 'float32', POSITIVE), input([11, 96])], (y, dy) =>
    s.mul(y, s.sub(dy, s.sum(s.mul(y, dy), [1], true))),
  ),
  caseOf('rows: the gradient of a layer norm', [input([6, 320]), input([6, 320]), input([320])], (x, dy, scale) => {
    const [unit, slope] = [layerNorm(x), s.mul(dy, scale)];
    const centred = s.sub(s.sub(slope, s.mean(slope, [1], true)), s.mul(unit, s.mean(s.mul(slope, unit), [1], true)));
    return [s.mul(centred, s.rsqrt(s.add(s.variance(x, [1], true), 1e-5))), s.sum(s.mul(dy, unit), [0])];
  }),
  caseOf('rows: results for each row alone', [input([10, 200], 'float32', POSITIVE)], (x) => [
    s.variance(x, [1]),
    s.argmax(s.abs(s.sub(x, s.max(x, [1], true))), [1]),
  ]),
  ...(['int8', 'uint16', 'int64'] as const).map((dtype) =>
    caseOf(`rows: ${dtype}, with ties`, [input([5, 300], dtype)], (x) => {
      const gaps = s.sub(x, s.min(x, [1], true));
      return [s.add(gaps, s.sum(gaps, [1], true)), s.argmax(gaps, [1])];
    }),
  ),
  caseOf('rows: bool', [input([6, 70], 'int32', { from: 0, to: 100 })], (x) =>
    s.where(s.any(s.equal(x, 7), [1], true), x, 0),
  ),
  projections('some with a bias', false),
  projections('of transposed weights', true),
];
