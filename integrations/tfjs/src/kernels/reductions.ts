import {
  all,
  any,
  argmax,
  argmin,
  cast,
  cumulative,
  max,
  mean,
  min,
  prod,
  type Reduction,
  searchSorted,
  sum,
  topK,
  type Value,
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

export const REDUCTIONS: KernelTable = {
  Sum: reducing(sum, asNumber),
  Prod: reducing(prod, asNumber),
  Mean: reducing(mean, asFloat),
  Min: reducing(min),
  Max: ({ x }, { reductionIndices, keepDims }: MaxAttrs) => max(x, axesOf(x, reductionIndices), keepDims),
  All: reducing(all),
  Any: reducing(any),
  ArgMax: ({ x }, { axis }: ArgMaxAttrs) => argmax(withoutNaN(x), axesOf(x, axis).slice(0, 1)),
  ArgMin: ({ x }, { axis }: ArgMaxAttrs) => argmin(withoutNaN(x, Infinity), axesOf(x, axis).slice(0, 1)),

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
