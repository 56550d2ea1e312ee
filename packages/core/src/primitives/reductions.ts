import { type DType, rangeOf, type Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Combiner, Reducer } from '../op.js';
import { axisOf, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import type { ElementwiseName } from './elementwise.js';
import { full, result } from './sources.js';

/** The elementwise op that each combiner repeats. */
export const COMBINES: Readonly<Record<Combiner, ElementwiseName>> = {
  sum: 'add',
  prod: 'mul',
  max: 'maximum',
  min: 'minimum',
};

export const isArgReducer = (reducer: Reducer): reducer is 'argmax' | 'argmin' =>
  reducer === 'argmax' || reducer === 'argmin';

/** What a reduction starts from, and gives for no elements. */
export function identityOf(reducer: Reducer, dtype: DType): Scalar {
  if (reducer === 'sum') return 0;
  if (reducer === 'prod') return 1;
  return rangeOf(dtype)[reducer === 'max' || reducer === 'argmax' ? 0 : 1];
}

export function checkCombiner(op: string, reducer: Reducer, x: Value): void {
  if (x.dtype === 'bool' && (reducer === 'sum' || reducer === 'prod')) invalid(op, 'it takes numbers, not bool');
}

/**
 * Reduces the given axes to size 1. 16-bit floats accumulate in float32. NaN wins `max` and `min`, and their arg forms,
 * which give the first winner's int32 position among the reduced elements.
 */
export function reduce(reducer: Reducer, x: Value, over: readonly number[]): Value {
  checkCombiner(reducer, reducer, x);
  const named = over.map((axis) => axisOf(reducer, axis, x.rank));
  if (named.some((axis, i) => named.indexOf(axis) !== i)) invalid(reducer, `the axes ${show(over)} repeat`);
  const dims = x.dims.map((size, axis) => (named.includes(axis) ? 1 : size));
  const axes = named.filter((axis) => x.dims[axis] !== 1).sort((a, b) => a - b);
  if (!isArgReducer(reducer)) {
    if (x.isEmpty) return full(dims, identityOf(reducer, x.dtype), x.dtype);
    return axes.length === 0 ? x : result({ kind: 'reduce', reducer, axes }, [x], dims, x.dtype);
  }
  const count = dim.product(axes.map((axis) => x.dims[axis]));
  if (dim.isZero(count) || !dim.less(count, 2 ** 31))
    invalid(reducer, `axes ${show(over)} of ${show(x.dims)} hold ${dim.hint(count)} elements`);
  return axes.length === 0 ? full(dims, 0, 'int32') : result({ kind: 'reduce', reducer, axes }, [x], dims, 'int32');
}

/** The running reduction along an axis, each element included. */
export function scan(combiner: Combiner, x: Value, along: number): Value {
  checkCombiner('scan', combiner, x);
  const axis = axisOf('scan', along, x.rank);
  return x.dims[axis] === 1 ? x : result({ kind: 'scan', combiner, axis }, [x], x.dims, x.dtype);
}

/** The int32 positions that sort the last axis. Equal elements keep their order, and NaN counts as the largest. */
export function argsort(x: Value, descending = false): Value {
  const length = x.dims[axisOf('argsort', -1, x.rank)];
  if (!dim.less(length, 2 ** 30)) invalid('argsort', `the last axis of ${show(x.dims)} is too long`);
  return length === 1 ? full(x.dims, 0, 'int32') : result({ kind: 'argsort', descending }, [x], x.dims, 'int32');
}
