import * as core from '@sinter/core';
import { axisOf, invalid, type Value } from '@sinter/core';
import { checkList, checkScalar } from '../arguments.js';
import { type Recording, record, recordOn } from '../record.js';
import { kindOf, type Tensor } from '../tensor.js';

/** The same elements in another shape. One length may be −1, for whatever is left. */
export const reshape = (x: Tensor, shape: readonly number[]): Tensor =>
  recordOn('reshape', x, (value) => core.reshape(value, checkList('reshape', 'shape', shape)));

/** Reorders the axes: axis i of the result is axis `axes[i]` of `x`. By default it reverses them. */
export const transpose = (x: Tensor, axes?: readonly number[]): Tensor =>
  recordOn('transpose', x, (value) =>
    core.transpose(value, checkList('transpose', 'axes', axes ?? core.axesUpTo(value.rank).reverse())),
  );

/** Joins tensors along an axis that they already have. */
export function concat(tensors: readonly Tensor[], axis = 0): Tensor {
  if (!Array.isArray(tensors)) invalid('concat', `it takes an array of tensors, not ${kindOf(tensors)}`);
  return record('concat', tensors, (from) => {
    const parts = tensors.map((part) => from.tensor(part));
    return core.concat(parts, axis);
  });
}

/**
 * Python's `start:end:step` along one axis: negative positions count from the end, and positions beyond it stop there.
 * The step is positive.
 *
 * @example
 * sn.slice(images, 0, 32, 64); // images[32:64]
 */
export function slice(x: Tensor, axis: number, start: number, end?: number, step = 1): Tensor {
  return record('slice', [x], (from) => {
    const value = from.tensor(x);
    const along = axisOf('slice', axis, value.rank);
    const size = value.shape[along];
    if (![start, end ?? size, step].every(Number.isInteger) || step < 1) {
      invalid('slice', `it takes whole numbers and a positive step, not ${start}:${end ?? ''}:${step}`);
    }
    const place = (at: number): number => Math.min(Math.max(at < 0 ? at + size : at, 0), size);
    const length = Math.max(0, Math.ceil((place(end ?? size) - place(start)) / step));
    // Batches are cut from the first axis at a new offset each step, so there the offset is data.
    const isBatch = along === 0 && step === 1 && length > 0 && length < size && size < 2 ** 31;
    if (isBatch && !from.runtime.tracing) return core.sliceAt(value, 0, from.number(place(start), 'int32'), length);
    return core.narrow(value, along, place(start), length, step);
  });
}

/** Surrounds `x` with `fill`. `amounts` has one `[before, after]` pair for each axis, first axis first. */
export const pad = (x: Tensor, amounts: readonly (readonly [number, number])[], fill: number | bigint = 0): Tensor =>
  recordOn('pad', x, (value) => {
    if (!Array.isArray(amounts))
      invalid('pad', `it takes a [before, after] pair for each axis, not ${kindOf(amounts)}`);
    return core.pad(value, amounts, checkScalar('pad', fill, value.dtype));
  });

function indicesOf(from: Recording, indices: Tensor | readonly number[]): Value {
  if (!Array.isArray(indices)) return from.tensor(indices as Tensor);
  const data = Int32Array.from(indices, (index: number) => Number(checkScalar('take', index, 'int32')));
  return from.temporary(from.runtime.fromHost(data, [data.length], 'int32'));
}

/**
 * Replaces `axis` by the elements at `indices`, which are int32 or int64 and may count from the end. An index outside
 * the axis is an error: at once if the host knows it, and otherwise when the result is read.
 */
export const take = (x: Tensor, indices: Tensor | readonly number[], axis = 0): Tensor =>
  record('take', [x, indices], (from) => {
    const value = from.tensor(x);
    const length = value.shape[axisOf('take', axis, value.rank)];
    return core.take(value, core.fromEnd(indicesOf(from, indices), length), axis);
  });
