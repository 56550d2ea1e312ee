import * as core from '@sinter/core';
import { axisOf, invalid, show, type Value } from '@sinter/core';
import { type Axes, axesOf, checkCount, checkList, checkNumber, checkTensors } from '../arguments.js';
import { record, recordMany, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';

/** The same elements in another shape. One length may be −1, for whatever is left. */
export const reshape = (x: Tensor, shape: readonly number[]): Tensor =>
  recordOn('reshape', x, (value) => core.reshape(value, checkList('reshape', 'shape', shape)));

/** Reorders the axes: axis i of the result is axis `axes[i]` of `x`. By default it reverses them. */
export const transpose = (x: Tensor, axes?: readonly number[]): Tensor =>
  recordOn('transpose', x, (value) =>
    core.transpose(value, checkList('transpose', 'axes', axes ?? core.axesUpTo(value.rank).reverse())),
  );

/** Merges the axes from `first` to `last`, both included, into one. */
export const flatten = (x: Tensor, first = 0, last = -1): Tensor =>
  recordOn('flatten', x, (value) => {
    const [from, to] = [first, last].map((axis) => axisOf('flatten', axis, Math.max(1, value.rank)));
    if (from > to) invalid('flatten', `axis ${first} comes after axis ${last} in ${show(value.shape)}`);
    return core.reshape(
      value,
      value.shape.toSpliced(from, to + 1 - from, core.sizeOf(value.shape.slice(from, to + 1))),
    );
  });

/** Drops the given axes, which must have length 1, or all such axes. */
export const squeeze = (x: Tensor, axes?: Axes): Tensor =>
  recordOn('squeeze', x, (value) => core.squeeze(value, axesOf('squeeze', axes)));

/** Adds an axis of length 1, which is `axis` of the result. */
export const unsqueeze = (x: Tensor, axis: number): Tensor =>
  recordOn('unsqueeze', x, (value) => core.expandDims(value, axis));

/** Repeats `x` along axes of length 1 and new leading axes, as an elementwise op would. */
export const broadcastTo = (x: Tensor, shape: readonly number[]): Tensor =>
  recordOn('broadcastTo', x, (value) => core.broadcastTo(value, checkList('broadcastTo', 'shape', shape)));

/** Lays copies of `x` side by side. `repeats` has one count for each axis. */
export const tile = (x: Tensor, repeats: readonly number[]): Tensor =>
  recordOn('tile', x, (value) => core.tile(value, checkList('tile', 'repeats', repeats)));

/** Reverses the order of the elements along `axes`, or along all. */
export const flip = (x: Tensor, axes?: Axes): Tensor =>
  recordOn('flip', x, (value) => core.reverse(value, axesOf('flip', axes) ?? core.axesUpTo(value.rank)));

/** Joins tensors along an axis that they already have. */
export const concat = (tensors: readonly Tensor[], axis = 0): Tensor =>
  record('concat', checkTensors('concat', tensors), (from) => core.concat(from.alike(tensors), axis));

/** Joins tensors of one shape along a new axis. */
export const stack = (tensors: readonly Tensor[], axis = 0): Tensor =>
  record('stack', checkTensors('stack', tensors), (from) => core.stack(from.alike(tensors), axis));

function splitValue(op: string, x: Value, lengths: number | readonly number[], along: number): readonly Value[] {
  const axis = axisOf(op, along, x.rank);
  if (typeof lengths !== 'number') {
    const given = checkList(op, 'lengths', lengths);
    core.withinLimit(op, given.length, 'parts');
    return core.differentiable.split(x, axis, given);
  }
  const count = Math.ceil(x.shape[axis] / checkCount(op, 'the length', lengths, 1));
  const each = Array.from({ length: core.withinLimit(op, count, 'parts') }, (_, i) =>
    Math.min(lengths, x.shape[axis] - i * lengths),
  );
  return core.differentiable.split(x, axis, each);
}

/** Cuts an axis into parts with the given lengths, or all with one length, of which the last may be shorter. */
export const split = (x: Tensor, lengths: number | readonly number[], axis = 0): Tensor[] =>
  recordMany('split', [x], (from) => splitValue('split', from.tensor(x), lengths, axis));

/** The converse of `stack`: one tensor for each position along `axis`, without that axis. */
export const unstack = (x: Tensor, axis = 0): Tensor[] =>
  recordMany('unstack', [x], (from) =>
    splitValue('unstack', from.tensor(x), 1, axis).map((part) => core.squeeze(part, [axis])),
  );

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

const triangle = (op: 'tril' | 'triu', x: Tensor, diagonal: number): Tensor =>
  recordOn(op, x, (value) => {
    if (value.rank < 2) invalid(op, `it takes matrices, not the shape ${show(value.shape)}`);
    const [rows, columns] = [-2, -1].map((axis) => core.positionsAlong(value.shape.slice(-2), axis));
    const offset = Math.min(
      Math.max(checkNumber(op, 'the diagonal', diagonal, 'a whole number'), -rows.size),
      columns.size,
    );
    const keeps = op === 'tril' ? core.lessEqual : core.greaterEqual;
    return core.where(keeps(core.sub(columns, rows), offset), value, 0);
  });

/** Zeroes what lies above a diagonal of the last two axes. The main one is 0, and those above it are positive. */
export const tril = (x: Tensor, diagonal = 0): Tensor => triangle('tril', x, diagonal);

/** Zeroes what lies below a diagonal of the last two axes. */
export const triu = (x: Tensor, diagonal = 0): Tensor => triangle('triu', x, diagonal);
