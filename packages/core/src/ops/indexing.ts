import { invalid } from '../errors.js';
import { add, and, cast, less, lessEqual, where } from '../primitives/elementwise.js';
import { check, gather } from '../primitives/indexing.js';
import { iota } from '../primitives/sources.js';
import { axisOf, show, showDims } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { all } from './statistics.js';

/** Makes negative indices count from the end of an axis of `length` elements. */
export const fromEnd = (indices: Value, length: Dim): Value => where(less(indices, 0), add(indices, length), indices);

/** A single bool: whether every index is in 0 … length − 1. */
export const allWithin = (indices: Value, length: Dim): Value => all(and(lessEqual(0, indices), less(indices, length)));

/** Replaces an axis by the elements at `indices`. An index outside the axis is an error. */
export function take(x: Value, indices: Value, along: number): Value {
  const axis = axisOf('gather', along, x.rank);
  const message = `gather: an index is out of range for axis ${axis} of ${showDims(x.dims)}`;
  return check(gather(x, indices, axis), allWithin(indices, x.dims[axis]), message);
}

/** `length` elements of an axis from a position that is data, so one program serves every position. */
export function sliceAt(x: Value, along: number, start: Value, length: Dim): Value {
  const axis = axisOf('slice', along, x.rank);
  if (start.size !== 1 || start.rank > 1) invalid('slice', `the start must be one number, not ${show(start.shape)}`);
  const message = `slice: ${length} elements from the given start leave axis ${axis} of ${showDims(x.dims)}`;
  return check(
    gather(x, add(cast(iota(length), start.dtype), start), axis),
    allWithin(start, dim.add(dim.sub(x.dims[axis], length), 1)),
    message,
  );
}
