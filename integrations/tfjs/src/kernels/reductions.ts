import { all, any, argmax, argmin, max, mean, min, prod, type Reduction, sum, type Value } from '@sinter/core';
import { type ArgMaxAttrs, type MaxAttrs, type SumAttrs, util } from '@tensorflow/tfjs-core';
import type { KernelTable, Lowering } from '../kernel.js';
import { asFloat, asNumber } from './dtypes.js';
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
};
