import * as core from '@sinter/core';
import { invalid, type Reduction } from '@sinter/core';
import { checkList } from '../arguments.js';
import { recordOn } from '../record.js';
import { kindOf, type Tensor } from '../tensor.js';

/** One axis or several. Negative axes count from the end. */
export type Axes = number | readonly number[];

function reduce(op: string, reduction: Reduction, x: Tensor, axes: Axes | undefined, keepDims: boolean): Tensor {
  if (typeof keepDims !== 'boolean') invalid(op, `keepDims must be true or false, not ${kindOf(keepDims)}`);
  const list = typeof axes === 'number' ? [axes] : axes && checkList(op, 'axes', axes);
  return recordOn(op, x, (value) => reduction(value, list ?? undefined, keepDims));
}

const widened: Reduction = (x, axes, keepDims) => {
  const narrow = !core.isFloat(x.dtype) && core.bytesPer(x.dtype) < 4;
  return core.sum(narrow ? core.cast(x, 'int32') : x, axes, keepDims);
};

const meanOfFloats: Reduction = (x, axes, keepDims) =>
  core.isFloat(x.dtype) ? core.mean(x, axes, keepDims) : invalid('mean', `it takes floats, not ${x.dtype}; cast first`);

/** The sum over `axes`, or over all. `keepDims` leaves them with length 1. Bool and narrow integers give int32. */
export const sum = (x: Tensor, axes?: Axes, keepDims = false): Tensor => reduce('sum', widened, x, axes, keepDims);

/** The mean of floats over `axes`, or over all. */
export const mean = (x: Tensor, axes?: Axes, keepDims = false): Tensor =>
  reduce('mean', meanOfFloats, x, axes, keepDims);

/** The largest element over `axes`, or over all. NaN wins. */
export const max = (x: Tensor, axes?: Axes, keepDims = false): Tensor => reduce('max', core.max, x, axes, keepDims);

/** The smallest element over `axes`, or over all. NaN wins. */
export const min = (x: Tensor, axes?: Axes, keepDims = false): Tensor => reduce('min', core.min, x, axes, keepDims);

/** The int32 position of the first largest element along `axis`, or in the flattened tensor. */
export const argmax = (x: Tensor, axis?: number, keepDims = false): Tensor =>
  reduce('argmax', core.argmax, x, axis, keepDims);

/** The int32 position of the first smallest element along `axis`, or in the flattened tensor. */
export const argmin = (x: Tensor, axis?: number, keepDims = false): Tensor =>
  reduce('argmin', core.argmin, x, axis, keepDims);
