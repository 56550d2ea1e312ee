import * as core from '@sinter/core';
import { axisOf, checkOptions, type Reduction, type Value } from '@sinter/core';
import { type Axes, axesOf, checkFlag, checkFloat, checkNumber } from '../arguments.js';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';

const REDUCTIONS = {
  sum: (x, axes, keepDims) => core.sum(counting(x), axes, keepDims),
  prod: (x, axes, keepDims) => core.prod(counting(x), axes, keepDims),
  mean: (x, axes, keepDims) =>
    core.mean(x.dtype === 'bool' ? core.cast(x, 'float32') : checkFloat('mean', x), axes, keepDims),
  logsumexp(x, axes = core.axesUpTo(x.rank), keepDims = false) {
    const kept = core.differentiable.logSumExp(checkFloat('logsumexp', x), axes);
    return keepDims ? kept : core.squeeze(kept, axes);
  },
} satisfies Record<string, Reduction>;

/** Bool and narrow integers would wrap at once. */
const counting = (x: Value): Value =>
  !core.isFloat(x.dtype) && core.bytesPer(x.dtype) < 4 ? core.cast(x, 'int32') : x;

/** A reduction that does arithmetic. */
const total = (op: keyof typeof REDUCTIONS, x: Tensor, axes: Axes | undefined, keepDims: boolean): Tensor =>
  record(op, [x], (from) => REDUCTIONS[op](from.terms(x), axesOf(op, axes), checkFlag(op, 'keepDims', keepDims)));

/** A reduction that does no arithmetic. */
const reduce = (op: string, reduction: Reduction, x: Tensor, axes: Axes | undefined, keepDims: boolean): Tensor =>
  record(op, [x], (from) => reduction(from.tensor(x), axesOf(op, axes), checkFlag(op, 'keepDims', keepDims)));

const CHOICES = { max: core.max, min: core.min, argmax: core.argmax, argmin: core.argmin };

/** A reduction that gives one of the elements, or its position, and so needs at least one. */
function choose(op: keyof typeof CHOICES, x: Tensor, axes: Axes | undefined, keepDims: boolean): Tensor {
  const reduction: Reduction = (value, over, keep) => {
    if ((over ?? core.axesUpTo(value.rank)).some((axis) => value.shape[axisOf(op, axis, value.rank)] === 0)) {
      core.invalid(op, `an empty axis has no element to choose (input ${core.show(value.shape)})`);
    }
    return CHOICES[op](value, over, keep);
  };
  return reduce(op, reduction, x, axes, keepDims);
}

/** The sum over `axes`, or over all. `keepDims` leaves them with length 1. Bool and narrow integers give int32. */
export const sum = (x: Tensor, axes?: Axes, keepDims = false): Tensor => total('sum', x, axes, keepDims);

/** The mean of floats over `axes`, or over all. Bools give the share that is true, as float32. */
export const mean = (x: Tensor, axes?: Axes, keepDims = false): Tensor => total('mean', x, axes, keepDims);

/** The product over `axes`, or over all. Bool and narrow integers give int32. */
export const prod = (x: Tensor, axes?: Axes, keepDims = false): Tensor => total('prod', x, axes, keepDims);

/** log Σ eˣ over `axes`, or over all, in a form that cannot overflow. */
export const logsumexp = (x: Tensor, axes?: Axes, keepDims = false): Tensor => total('logsumexp', x, axes, keepDims);

/** The options of `variance` and `std`. */
export interface VarianceOptions {
  /** Taken from the count before dividing by it. The default is 1, as in PyTorch; 0 gives the biased variance. */
  readonly correction?: number;
  /** Leaves the reduced axes, with length 1. */
  readonly keepDims?: boolean;
}

function spread(op: 'variance' | 'std', x: Tensor, axes: Axes | undefined, options: VarianceOptions): Tensor {
  checkOptions(op, options, ['correction', 'keepDims']);
  const correction = checkNumber(op, 'the correction', options.correction ?? 1);
  return record(op, [x], (from) =>
    core.inFullWidth(checkFloat(op, from.terms(x)), (wide) => {
      const over = axesOf(op, axes) ?? core.axesUpTo(wide.rank);
      const count = core.sizeOf(over.map((axis) => wide.shape[axisOf(op, axis, wide.rank)]));
      const biased = core.variance(wide, over, checkFlag(op, 'keepDims', options.keepDims));
      const corrected = core.mul(biased, count / Math.max(0, count - correction));
      if (op === 'variance') return corrected;
      // The root has no finite slope at 0, where PyTorch takes the gradient as 0.
      const flat = core.equal(corrected, 0);
      return core.where(flat, 0, core.sqrt(core.where(flat, 1, corrected)));
    }),
  );
}

/** The variance of floats over `axes`, or over all. It is taken about the mean, so a large mean cancels nothing. */
export const variance = (x: Tensor, axes?: Axes, options: VarianceOptions = {}): Tensor =>
  spread('variance', x, axes, options);

/** The square root of `variance`. */
export const std = (x: Tensor, axes?: Axes, options: VarianceOptions = {}): Tensor => spread('std', x, axes, options);

/** Whether any element over `axes`, or over all, is not zero, as bool. */
export const any = (x: Tensor, axes?: Axes, keepDims = false): Tensor => reduce('any', core.any, x, axes, keepDims);

/** Whether no element over `axes`, or over all, is zero, as bool. */
export const all = (x: Tensor, axes?: Axes, keepDims = false): Tensor => reduce('all', core.all, x, axes, keepDims);

/** The largest element over `axes`, or over all. NaN wins. */
export const max = (x: Tensor, axes?: Axes, keepDims = false): Tensor => choose('max', x, axes, keepDims);

/** The smallest element over `axes`, or over all. NaN wins. */
export const min = (x: Tensor, axes?: Axes, keepDims = false): Tensor => choose('min', x, axes, keepDims);

/** The int32 position of the first largest element along `axis`, or in the flattened tensor. */
export const argmax = (x: Tensor, axis?: number, keepDims = false): Tensor => choose('argmax', x, axis, keepDims);

/** The int32 position of the first smallest element along `axis`, or in the flattened tensor. */
export const argmin = (x: Tensor, axis?: number, keepDims = false): Tensor => choose('argmin', x, axis, keepDims);

/** The running sum along `axis`. Bool and narrow integers give int32. */
export const cumsum = (x: Tensor, axis: number): Tensor =>
  record('cumsum', [x], (from) => core.cumulative('sum', counting(from.terms(x)), axis));

/** The running product along `axis`. Bool and narrow integers give int32. */
export const cumprod = (x: Tensor, axis: number): Tensor =>
  record('cumprod', [x], (from) => core.cumulative('prod', counting(from.terms(x)), axis));
