import { accumulatorOf, isBig, isInteger } from '../dtype.js';
import type { Reducer } from '../op.js';
import { cast, div, sub, widen } from '../primitives/elementwise.js';
import { reduce } from '../primitives/reductions.js';
import { axesUpTo, axisOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { square } from './arithmetic.js';
import { squeeze } from './layout.js';

/** Reduces `axes`, or every axis, and drops them unless `keepDims` is true. */
export type Reduction = (x: Value, axes?: readonly number[], keepDims?: boolean) => Value;

const reduction =
  (reducer: Reducer): Reduction =>
  (x, axes = axesUpTo(x.rank), keepDims = false) => {
    const reduced = reduce(reducer, x, axes);
    return keepDims ? reduced : squeeze(reduced, axes);
  };

export const sum = reduction('sum');
export const prod = reduction('prod');
export const max = reduction('max');
export const min = reduction('min');
export const argmax = reduction('argmax');
export const argmin = reduction('argmin');
export const any: Reduction = (x, axes, keepDims) => max(cast(x, 'bool'), axes, keepDims);
export const all: Reduction = (x, axes, keepDims) => min(cast(x, 'bool'), axes, keepDims);

/** Runs `compute` on `x` in at least 32 bits, and rounds only its result. */
export const inFullWidth = (x: Value, compute: (wide: Value) => Value): Value => cast(compute(widen(x)), x.dtype);

/** Integers are summed in 64 bits, where neither their sum nor their count wraps. Their mean rounds towards zero. */
export const mean: Reduction = (x, axes = axesUpTo(x.rank), keepDims = false) => {
  const count = dim.product(axes.map((axis) => x.dims[axisOf('mean', axis, x.rank)]));
  const wide = isInteger(x.dtype) && !isBig(x.dtype) ? 'int64' : accumulatorOf(x.dtype);
  return cast(div(sum(cast(x, wide), axes, keepDims), count), x.dtype);
};

/** The biased variance, taken about the mean so that a large mean cancels nothing. */
export const variance: Reduction = (x, axes, keepDims) =>
  inFullWidth(x, (wide) => mean(square(sub(wide, mean(wide, axes, true))), axes, keepDims));
