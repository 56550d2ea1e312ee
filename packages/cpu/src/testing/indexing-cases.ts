import type { DType } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input, POSITIVE } from './case.js';

const upTo = (length: number) => ({ from: 0, to: length - 1 });
const KEY = input([2], 'uint32', [0xdeadbeef, 12345], 'scalar');

function scatterCase(dtype: DType, indexType: DType, combiners: readonly s.Combiner[]): Case {
  const values = s.isFloat(dtype) ? { from: -2, to: 2 } : undefined;
  return caseOf(
    `scatter: ${dtype}, with repeated and bad indices`,
    [
      input([9, 5], dtype, values),
      input([14], indexType, [3, 0, 3, -1, 8, 9, 3, 2 ** 31 - 1, 1]),
      input([14, 5], dtype, values),
    ],
    (base, indices, updates) => combiners.map((combiner) => s.scatter(combiner, base, indices, updates)),
  );
}

export const INDEXING_CASES: readonly Case[] = [
  caseOf('gather: every axis', [input([8, 8, 8]), input([2, 3], 'int32', upTo(8))], (x, indices) =>
    [0, 1, 2].map((axis) => s.gather(x, indices, axis)),
  ),
  caseOf(
    'gather: bad indices are clamped',
    [input([6, 3], 'float16'), input([7], 'int64', [6, -1, 2n ** 32n + 1n, -(2n ** 63n), 2n ** 63n - 1n, 5, 0])],
    (x, indices) => [s.gather(x, indices, 0), s.gather(x, s.cast(indices, 'int32'), 0)],
  ),
  caseOf(
    'gather: of computed values, by gathered indices',
    [input([5, 7]), input([9], 'int32', upTo(7))],
    (x, indices) => s.neg(s.gather(s.transpose(s.exp(x), [1, 0]), s.gather(indices, s.add(indices, 1), 0), 0)),
  ),
  caseOf(
    'gather: checked, from an embedding table',
    [input([50, 16]), input([4, 6], 'int64', upTo(50))],
    (table, ids) => s.sum(s.square(s.take(table, ids, 0)), [1]),
  ),
  caseOf(
    'gather: a slice at a run-time position',
    [input([20, 6], 'uint8'), input([], 'int32', [13], 'scalar')],
    (x, start) => s.sliceAt(x, 0, start, 7),
  ),
  scatterCase('float32', 'int32', ['sum', 'prod', 'max', 'min']),
  scatterCase('int64', 'int64', ['sum', 'prod', 'max', 'min']),
  scatterCase('float64', 'int64', ['sum', 'max']),
  scatterCase('uint32', 'int32', ['sum', 'min']),
  scatterCase('bfloat16', 'int32', ['sum']),
  scatterCase('int8', 'int32', ['max']),
  caseOf(
    'scatter: NaN wins',
    [
      input([4], 'float32', [NaN, 1, 1, -Infinity]),
      input([6], 'int32', [0, 1, 1, 2, 2, 3]),
      input([6], 'float32', [5, NaN, 9, -4]),
    ],
    (base, indices, updates) => [s.scatter('max', base, indices, updates), s.scatter('min', base, indices, updates)],
  ),
  caseOf('scatter: a crowded histogram', [input([50_000], 'int32', upTo(10))], (bins) =>
    s.scatter('sum', s.full([10], 0, 'int32'), bins, s.full(bins.shape, 1, 'int32')),
  ),
  caseOf('random: sizes that do and do not fill a block', [KEY], (key) =>
    // Scaling gives the exact 24 bits.
    [[1000], [7, 3]].map((shape) => s.cast(s.mul(s.random(key, shape), 2 ** 24), 'int32')),
  ),
  caseOf(
    'random: dropout through a view, with a key in memory',
    [input([2], 'uint32'), input([6, 10], 'float32', POSITIVE)],
    (key, x) => s.where(s.less(s.transpose(s.random(s.add(key, 1), [10, 6]), [1, 0]), 0.5), 0, s.mul(x, 2)),
  ),
];
