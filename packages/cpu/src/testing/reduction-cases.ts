import type { DType, Shape, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input, POSITIVE, type Range } from './case.js';

const FEW: Range = { from: 0, to: 5, whole: true };
const COMBINERS = ['sum', 'prod', 'max', 'min'] as const;
const ORDERED = ['max', 'min', 'argmax', 'argmin'] as const;

/** Floats are positive, so that a sum does not cancel, and near 1, so that a product stays in range. */
function reduceCase(name: string, shape: Shape, axes: number[], dtype: DType = 'float32'): Case {
  const length = s.sizeOf(axes.map((axis) => shape[axis]));
  const products = length <= 64 || !s.isFloat(dtype) ? (['prod'] as const) : [];
  const reducers = dtype === 'bool' ? ORDERED : (['sum', ...products, ...ORDERED] as const);
  const values = s.isFloat(dtype) ? { from: 0.7, to: 1.3 } : undefined;
  return caseOf(`reduce: ${name}, ${dtype}${s.show(shape)}`, [input(shape, dtype, values)], (x) =>
    reducers.map((reducer) => s.reduce(reducer, x, axes)),
  );
}

/** Rows with ties, NaN, infinities, and nothing but the reduction's own starting value. */
const AWKWARD_ROWS = [
  [1, 3, 3, 1, 2],
  [1, NaN, 3, NaN, 2],
  [NaN, NaN, NaN, NaN, NaN],
  [-Infinity, -Infinity, -Infinity, -Infinity, -Infinity],
  [Infinity, Infinity, Infinity, Infinity, Infinity],
  [2, Infinity, -Infinity, 1, Infinity],
  [0, -0, 0, -0, 1],
  [1, 2, 3, 4, NaN],
].flat();

const lateNaNs = Array.from({ length: 3001 }, (_, i) => (i === 1777 || i === 2900 ? NaN : i % 7));
const scans = (x: Value, axis: number): Value[] => COMBINERS.map((combiner) => s.scan(combiner, x, axis));
const bothWays = (x: Value): Value[] => [s.argsort(x), s.argsort(x, true)];

export const REDUCTION_CASES: readonly Case[] = [
  reduceCase('short rows', [37, 5], [1]),
  reduceCase('rows of a warp', [19, 64], [1]),
  reduceCase('odd rows', [5, 1001], [1]),
  reduceCase('long rows', [3, 40_000], [1]),
  reduceCase('everything', [299_993], [0]),
  reduceCase('short columns', [7, 130], [0]),
  reduceCase('columns', [300, 64], [0]),
  reduceCase('long columns', [20_011, 3], [0]),
  reduceCase('the middle', [5, 49, 24], [1]),
  reduceCase('a long middle', [2, 2048, 20], [1]),
  reduceCase('both ends', [6, 5, 9], [0, 2]),
  reduceCase('all but the channels', [8, 6, 32, 32], [0, 2, 3]),
  reduceCase('alternate axes', [3, 4, 5, 6, 2], [1, 3]),
  reduceCase('rows', [9, 4096], [1], 'float16'),
  reduceCase('long columns', [5000, 16], [0], 'bfloat16'),
  reduceCase('rows', [6, 50], [1], 'float64'),
  reduceCase('columns', [3, 200], [0], 'bool'),
  reduceCase('rows', [6, 300], [1], 'int8'),
  reduceCase('columns', [5, 18], [0], 'uint16'),
  reduceCase('everything', [70_001], [0], 'int32'),
  caseOf(
    'reduce: int64 beyond 2^53',
    [input([3, 70], 'int64', [2n ** 53n + 1n, 3, -(2n ** 60n), 2n ** 53n + 2n])],
    (x) => (['sum', 'prod', ...ORDERED] as const).map((reducer) => s.reduce(reducer, x, [1])),
  ),
  caseOf(
    'reduce: uint64 at the ends',
    [input([4, 2], 'uint64', [0, 0, 2n ** 64n - 1n, 2n ** 64n - 1n, 2n ** 63n])],
    (x) => (['sum', ...ORDERED] as const).map((reducer) => s.reduce(reducer, x, [1])),
  ),
  caseOf('reduce: ties, NaN and infinities', [input([8, 5], 'float32', AWKWARD_ROWS)], (x) =>
    (['sum', 'prod', ...ORDERED] as const).map((reducer) => s.reduce(reducer, x, [1])),
  ),
  caseOf(
    'reduce: ties and NaN across threads',
    [input([3001], 'float32', lateNaNs), input([500, 8], 'float32', FEW)],
    (x, y) => [x, y].flatMap((value) => ORDERED.map((reducer) => s.reduce(reducer, value, [0]))),
  ),
  caseOf(
    'reduce: float16 accumulates in float32',
    [input([2, 6000], 'float16', [1]), input([1024], 'float16', [1e4])],
    (x, y) => [s.sum(x, [1]), s.mean(y)],
  ),
  caseOf('reduce: of views, with work on both sides', [input([12, 9, 8]), input([8, 1])], (x, y) => {
    const padded = s.padAxis(s.transpose(s.exp(x), [2, 0, 1]), 1, 2, 1, 1);
    return s.add(s.sqrt(s.sum(padded, [1])), y);
  }),
  caseOf('reduce: of a broadcast, and of a reduction', [input([6, 1, 4], 'float32', POSITIVE)], (x) =>
    s.max(s.sum(s.broadcastTo(x, [6, 11, 4]), [1]), [0]),
  ),

  caseOf('scan: short rows', [input([33, 7], 'float32', POSITIVE)], (x) => scans(x, 1)),
  caseOf('scan: the middle, int64', [input([3, 40, 5], 'int64')], (x) => scans(x, 1)),
  caseOf('scan: NaN and infinities', [input([8, 5], 'float32', AWKWARD_ROWS)], (x) => scans(x, 1).slice(2)),
  caseOf('scan: long rows', [input([3, 10_007], 'int32'), input([70_000], 'float32', FEW)], (x, y) => [
    s.scan('sum', x, 1),
    s.scan('sum', y, 0),
  ]),
  caseOf(
    'scan: narrow types',
    [input([3000, 2], 'float16', [1]), input([2, 300], 'uint8'), input([9], 'bool')],
    (x, y, z) => [s.scan('sum', x, 0), s.scan('sum', y, 1), s.scan('max', z, 0)],
  ),

  caseOf('argsort: ties, NaN and zeros', [input([8, 5], 'float32', AWKWARD_ROWS)], bothWays),
  caseOf('argsort: rows', [input([5, 1000])], bothWays),
  caseOf('argsort: long, with ties', [input([2, 20_011], 'float16', { from: -2, to: 2 })], bothWays),
  caseOf('argsort: long, with NaN', [input([3001], 'float64', lateNaNs)], bothWays),
  caseOf(
    'argsort: integers',
    [input([3, 64], 'int64', [2n ** 53n + 1n, 2n ** 53n, -(2n ** 63n), 2n ** 63n - 1n, -1]), input([130], 'uint8')],
    (big, small) => [s.argsort(big), s.argsort(small, true)],
  ),
];
