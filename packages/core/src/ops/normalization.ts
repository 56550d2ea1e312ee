import { accumulatorOf } from '../dtype.js';
import { add, cast, div, exp, log, mul, pow, rsqrt, sub } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import { unfold } from '../primitives/windows.js';
import { axisOf } from '../shape.js';
import type { Value } from '../value.js';
import { square } from './arithmetic.js';
import { inFullWidth, max, sum } from './statistics.js';

/** Each tensor broadcasts against the input. */
export interface NormStatistics {
  readonly mean: Value;
  readonly variance: Value;
  readonly scale?: Value;
  readonly offset?: Value;
  readonly epsilon: number;
}

/** (x − mean) / √(variance + epsilon) · scale + offset, with statistics that are already known. */
export function batchNorm(x: Value, { mean, variance, scale, offset, epsilon }: NormStatistics): Value {
  const widen = (value: Value): Value => cast(value, accumulatorOf(x.dtype));
  const spread = rsqrt(add(widen(variance), epsilon));
  return inFullWidth(x, (wide) => {
    const scaled = mul(sub(wide, widen(mean)), scale ? mul(spread, widen(scale)) : spread);
    return offset ? add(scaled, widen(offset)) : scaled;
  });
}

export const softmax = (x: Value, axis = -1): Value =>
  inFullWidth(x, (wide) => {
    const powers = exp(sub(wide, max(wide, [axisOf('softmax', axis, x.rank)], true)));
    return div(powers, sum(powers, [axis], true));
  });

export const logSoftmax = (x: Value, axis = -1): Value =>
  inFullWidth(x, (wide) => {
    const shifted = sub(wide, max(wide, [axisOf('logSoftmax', axis, x.rank)], true));
    return sub(shifted, log(sum(exp(shifted), [axis], true)));
  });

/** For each element, the sum of itself and of `before` and `after` neighbours along the last axis. */
export function neighbourSums(x: Value, before: number, after: number): Value {
  const channels = x.dims[axisOf('neighbourSums', -1, x.rank)];
  if (x.isEmpty) return x;
  const windows = unfold(reshape(x, [-1, channels, 1]), [before + 1 + after], { pads: [[before, after]] });
  return reshape(sum(windows, [2]), x.dims);
}

export interface LrnOptions {
  readonly before: number;
  readonly after: number;
  readonly bias: number;
  /** Multiplies the sum of squares as it is; a host that divides it by the window does so first. */
  readonly alpha: number;
  readonly beta: number;
}

/** Local response normalisation along the last axis. */
export const lrn = (x: Value, { before, after, bias, alpha, beta }: LrnOptions): Value =>
  inFullWidth(x, (wide) => mul(wide, pow(add(mul(neighbourSums(square(wide), before, after), alpha), bias), -beta)));
