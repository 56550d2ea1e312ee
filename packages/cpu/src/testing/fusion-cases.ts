import type { Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input, POSITIVE } from './case.js';

/** The new weight and its two moments. */
export function adam(w: Value, gradient: Value, first: Value, second: Value, rate: Value): Value[] {
  const m = s.add(s.mul(first, 0.9), s.mul(gradient, 0.1));
  const v = s.add(s.mul(second, 0.999), s.mul(s.square(gradient), 0.001));
  return [s.sub(w, s.div(s.mul(m, rate), s.add(s.sqrt(v), 1e-7))), m, v];
}

function normalise(x: Value, axes: number[]): Value {
  return s.batchNorm(x, { mean: s.mean(x, axes, true), variance: s.variance(x, axes, true), epsilon: 1e-5 });
}

const adamCase = (size: number): Case =>
  caseOf(
    `fusion: an Adam update of ${size}`,
    [
      input([size]),
      input([size]),
      input([size]),
      input([size], 'float32', POSITIVE),
      input([], 'float32', [0.1], 'scalar'),
    ],
    adam,
  );

export const FUSION_CASES: readonly Case[] = [
  adamCase(4096),
  adamCase(1023),
  caseOf('fusion: batch-norm statistics', [input([16, 14, 14, 24], 'float32', POSITIVE), input([24])], (x, moving) => {
    const axes = [0, 1, 2];
    return [normalise(x, axes), s.add(s.mul(moving, 0.9), s.mul(s.mean(x, axes), 0.1)), s.variance(x, axes)];
  }),
  caseOf(
    'fusion: batch-norm gradient sums',
    [input([50, 12], 'float16', POSITIVE), input([50, 12], 'float16', POSITIVE)],
    (x, dy) => [s.sum(dy, [0]), s.sum(s.mul(x, dy), [0])],
  ),
  caseOf('fusion: layer norm about a large mean', [input([3, 4], 'float32', [40000, 40001, 40002, 40003])], (x) =>
    normalise(x, [1]),
  ),
  caseOf('fusion: softmax and its logarithm', [input([6, 1000], 'float32', { from: -5, to: 5 })], (x) => [
    s.softmax(x),
    s.logSoftmax(x),
  ]),
  caseOf('fusion: softmax down columns, float16', [input([3, 11, 8], 'float16')], (x) => s.softmax(x, 1)),
  caseOf(
    'fusion: masked attention',
    [input([2, 6, 3, 8]), input([2, 6, 3, 8]), input([6, 6], 'bool', [1, 0, 1, 1, 0])],
    (q, k, mask) => {
      const [queries, keys] = [q, k].map((x) => s.transpose(x, [0, 2, 1, 3]));
      const scores = s.where(mask, s.mul(s.matmul(queries, s.transpose(keys, [0, 1, 3, 2])), 0.35), -Infinity);
      return s.transpose(s.matmul(s.softmax(scores), keys), [0, 2, 1, 3]);
    },
  ),
  caseOf(
    'fusion: a reduction beside elementwise outputs of its size',
    [input([8, 20], 'float32', POSITIVE), input([2, 4])],
    (x, y) => {
      const grown = s.exp(y);
      return [grown, s.mul(s.sum(x, [1]), s.reshape(grown, [8])), s.argmax(x, [1])];
    },
  ),
  caseOf(
    'fusion: outputs of one size and several shapes',
    [input([6, 4]), input([4]), input([3, 1])],
    (x, row, column) => {
      const shared = s.tanh(s.add(x, row));
      return [shared, s.mul(s.reshape(shared, [3, 8]), column), s.less(s.reshape(x, [24]), 0)];
    },
  ),
  caseOf('fusion: a chain too long for one kernel', [input([100], 'int32')], (x) => {
    let y = x;
    for (let i = 0; i < 150; i++) y = s.add(s.mul(y, 31), x);
    return y;
  }),
  caseOf('fusion: a call', [input([5, 4]), input([4])], (x, y) =>
    s.call('a case', [x, y], ([a, b]) => [s.exp(s.add(a, b)), s.mul(a, b)]),
  ),
];
