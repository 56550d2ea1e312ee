import {
  all,
  any,
  argmax,
  argmin,
  cast,
  cumulative,
  full,
  isNotANumber,
  max,
  mean,
  min,
  narrow,
  prod,
  type Reduction,
  searchSorted,
  squeeze,
  sum,
  topK,
  type Value,
  where,
} from '@sinter/core';
import {
  type ArgMaxAttrs,
  type CumsumAttrs,
  type MaxAttrs,
  type SearchSortedAttrs,
  type SumAttrs,
  type TopKAttrs,
  util,
} from '@tensorflow/tfjs-core';
import type { KernelTable, Lowering } from '../kernel.js';
import { asFloat, asNumber, widerOf } from './dtypes.js';
import { withoutNaN } from './pooling.js';

const axesOf = (x: Value, axis: number | number[]): number[] => util.parseAxisParam(axis, x.shape as number[]);

const reducing =
  (reduction: Reduction, prepare = (x: Value) => x): Lowering<SumAttrs> =>
  ({ x }, { axis, keepDims }) =>
    reduction(prepare(x), axesOf(x, axis), keepDims);

/** A reduction that gives `fill` for no elements. As an integer, NaN is 0. */
const orForNothing =
  (reduction: Reduction, fill: number): Reduction =>
  (x, axes, keepDims) => {
    const y = reduction(x, axes, keepDims);
    return x.isEmpty ? full(y.shape, y.dtype === 'float32' ? fill : 0, y.dtype) : y;
  };

/** tfjs starts from the first element, and moves on only to a better one. So NaN wins there, and nowhere else. */
const finding =
  (search: Reduction, worst: number): Lowering<ArgMaxAttrs> =>
  ({ x }, { axis }) => {
    const [along] = axesOf(x, axis);
    if (x.isEmpty) return full(x.shape.toSpliced(along, 1), 0, 'int32');
    const found = search(withoutNaN(x, worst), [along]);
    return x.dtype === 'float32' ? where(isNotANumber(squeeze(narrow(x, along, 0, 1), [along])), 0, found) : found;
  };

export const REDUCTIONS: KernelTable = {
  Sum: reducing(sum, asNumber),
  Prod: reducing(prod, asNumber),
  Mean: reducing(orForNothing(mean, 0), asFloat),
  Min: reducing(orForNothing(min, Number.NaN)),
  Max: ({ x }, { reductionIndices, keepDims }: MaxAttrs) =>
    orForNothing(max, Number.NaN)(x, axesOf(x, reductionIndices), keepDims),
  All: reducing(all),
  Any: reducing(any),
  ArgMax: finding(argmax, -Infinity),
  ArgMin: finding(argmin, Infinity),

  Cumsum: ({ x }, attrs: CumsumAttrs) => cumulative('sum', asNumber(x), attrs.axis, attrs),
  Cumprod: ({ x }, attrs: CumsumAttrs) => cumulative('prod', asNumber(x), attrs.axis, attrs),

  TopK: ({ x }, { k }: TopKAttrs) => {
    const { values, indices } = topK(x, k);
    return [values, indices];
  },
  SearchSorted: ({ sortedSequence, values }, { side }: SearchSortedAttrs) => {
    const dtype = widerOf(sortedSequence.dtype, values.dtype);
    return searchSorted(cast(sortedSequence, dtype), cast(values, dtype), side);
  },
};
