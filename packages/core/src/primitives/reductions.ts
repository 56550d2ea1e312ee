import { type DType, rangeOf, type Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Combiner, Reducer } from '../op.js';
import { axisOf, show } from '../shape.js';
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
  const shape = x.shape.map((size, axis) => (named.includes(axis) ? 1 : size));
  const axes = named.filter((axis) => x.shape[axis] !== 1).sort((a, b) => a - b);
  if (!isArgReducer(reducer)) {
    if (x.size === 0) return full(shape, identityOf(reducer, x.dtype), x.dtype);
    return axes.length === 0 ? x : result({ kind: 'reduce', reducer, axes }, [x], shape, x.dtype);
  }
  const count = axes.reduce((total, axis) => total * x.shape[axis], 1);
  if (count === 0 || count >= 2 ** 31)
    invalid(reducer, `axes ${show(over)} of ${show(x.shape)} hold ${count} elements`);
  return axes.length === 0 ? full(shape, 0, 'int32') : result({ kind: 'reduce', reducer, axes }, [x], shape, 'int32');
}

/** The running reduction along an axis, each element included. */
export function scan(combiner: Combiner, x: Value, along: number): Value {
  checkCombiner('scan', combiner, x);
  const axis = axisOf('scan', along, x.rank);
  return x.shape[axis] === 1 ? x : result({ kind: 'scan', combiner, axis }, [x], x.shape, x.dtype);
}

/** The int32 positions that sort the last axis. Equal elements keep their order, and NaN counts as the largest. */
export function argsort(x: Value, descending = false): Value {
  const length = x.shape[axisOf('argsort', -1, x.rank)];
  if (length >= 2 ** 30) invalid('argsort', `the last axis of ${show(x.shape)} is too long`);
  return length === 1 ? full(x.shape, 0, 'int32') : result({ kind: 'argsort', descending }, [x], x.shape, 'int32');
}
