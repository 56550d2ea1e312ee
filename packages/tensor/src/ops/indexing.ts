import * as core from '@sinter/core';
import { axisOf, checkOptions, type DType, invalid, show, type Value } from '@sinter/core';
import { checkCount, checkDtype, checkNumber, checkScalar } from '../arguments.js';
import { type Operand, type Recording, record } from '../record.js';
import type { Tensor } from '../tensor.js';

export function checkIndices(op: string, indices: Value): Value {
  const { dtype } = indices;
  return dtype === 'int32' || dtype === 'int64' ? indices : invalid(op, `indices must be int32 or int64, not ${dtype}`);
}

/** An int32 or int64 tensor, or an array of whole numbers. */
export function indicesOf(op: string, from: Recording, indices: Tensor | readonly number[]): Value {
  if (!Array.isArray(indices)) return checkIndices(op, from.tensor(indices as Tensor));
  const data = Int32Array.from(indices, (index: number) => Number(checkScalar(op, index, 'int32')));
  return from.temporary(from.runtime.fromHost(data, [data.length], 'int32'));
}

/** Positions along an axis of `x`, which may count from its end. */
const positionsOf = (op: string, from: Recording, indices: Tensor | readonly number[], x: Value, axis: number): Value =>
  core.fromEnd(indicesOf(op, from, indices), x.shape[axisOf(op, axis, x.rank)]);

/**
 * Replaces `axis` by the elements at `indices`, which are int32 or int64 and may count from the end. An index outside
 * the axis is an error: at once if the host knows it, and otherwise when the result is read.
 */
export const take = (x: Tensor, indices: Tensor | readonly number[], axis = 0): Tensor =>
  record('take', [x, indices], (from) => {
    const value = from.tensor(x);
    return core.take(value, positionsOf('take', from, indices, value, axis), axis);
  });

/**
 * One element of `x` for each of `indices`, which has the rank of `x`: the index gives its position along `axis`, and
 * its own place gives the rest. Indices are checked as `take` checks them.
 */
export const gather = (x: Tensor, indices: Tensor, axis = 0): Tensor =>
  record('gather', [x, indices], (from) => {
    const value = from.tensor(x);
    return core.takeAlong(value, positionsOf('gather', from, indices, value, axis), axis);
  });

const put = (op: string, how: 'replace' | 'sum', x: Tensor, indices: Tensor, updates: Operand, axis: number): Tensor =>
  record(op, [x, indices, updates], (from) => {
    const { dtype } = from.tensor(x);
    const [base, given] = from.operands(x, updates);
    if (given.dtype !== base.dtype || (!core.isFloat(dtype) && base.dtype !== dtype)) {
      invalid(op, `the updates must be ${dtype} too, not ${given.dtype}`);
    }
    const positions = positionsOf(op, from, indices, base, axis);
    return core.scatterAlong(how, base, positions, core.broadcastTo(given, positions.shape), axis);
  });

/**
 * The converse of `gather`: `x`, with `updates` in the places that `indices` name. The updates broadcast to the shape
 * of the indices. Of those that name one place, the last wins.
 */
export const scatter = (x: Tensor, indices: Tensor, updates: Operand, axis = 0): Tensor =>
  put('scatter', 'replace', x, indices, updates, axis);

/** As `scatter`, but every update is added to its place. */
export const scatterAdd = (x: Tensor, indices: Tensor, updates: Operand, axis = 0): Tensor =>
  put('scatterAdd', 'sum', x, indices, updates, axis);

/** A new last axis of `classes` elements, with 1 at each index and 0 elsewhere. An index outside it is an error. */
export const oneHot = (indices: Tensor, classes: number, dtype: DType = 'float32'): Tensor =>
  record('oneHot', [indices], (from) => {
    const positions = checkIndices('oneHot', from.tensor(indices));
    const one = core.full([], 1, checkDtype('oneHot', dtype));
    const rows = core.oneHot(positions, checkCount('oneHot', 'the number of classes', classes, 1), one, 0);
    return core.check(rows, core.allWithin(positions, classes), `oneHot: an index is not one of ${classes} classes`);
  });

/** The options of `embedding`. */
export interface EmbeddingOptions {
  /** A row that gets no gradient. */
  readonly paddingIndex?: number;
}

/** The row of `weight`, [rows, features], for each index. An index outside the rows, or below 0, is an error. */
export function embedding(indices: Tensor, weight: Tensor, options: EmbeddingOptions = {}): Tensor {
  const op = 'embedding';
  checkOptions(op, options, ['paddingIndex']);
  return record(op, [weight, indices], (from) => {
    const [positions, table] = [checkIndices(op, from.tensor(indices)), from.tensor(weight)];
    if (table.rank !== 2) invalid(op, `the weight must be [rows, features], not ${show(table.shape)}`);
    const [rows] = table.shape;
    const message = `${op}: an index is out of range for ${rows} rows`;
    const found = core.check(core.gather(table, positions, 0), core.allWithin(positions, rows), message);
    const { paddingIndex } = options;
    if (paddingIndex === undefined) return found;
    if (checkNumber(op, 'paddingIndex', paddingIndex, 'a whole number') >= rows || paddingIndex < -rows) {
      invalid(op, `paddingIndex ${paddingIndex} is not one of ${rows} rows`);
    }
    const learns = core.notEqual(core.expandDims(positions, -1), (paddingIndex + rows) % rows);
    return core.differentiable.gradientOnlyWhere(found, learns);
  });
}
