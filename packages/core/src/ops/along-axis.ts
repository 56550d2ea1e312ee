// Gathers and scatters whose indices have one element for each element that they move.

import { invalid } from '../errors.js';
import type { Combiner } from '../op.js';
import { add, cast, mul } from '../primitives/elementwise.js';
import { check, gather } from '../primitives/indexing.js';
import { iota } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { axisOf, type Shape, sameShape, show, sizeOf, stridesOf } from '../shape.js';
import type { Value } from '../value.js';
import { indexTypeFor, scatterNd } from './gathers.js';
import { allWithin } from './indexing.js';

/** 0, 1, … along one axis of `shape`, with size 1 on the others, so that it broadcasts against that shape. */
export function positionsAlong(shape: Shape, along: number): Value {
  const axis = axisOf('positions', along, shape.length);
  const sizes = shape.map((size, i) => (i === axis ? size : 1));
  return reshape(iota(shape[axis]), sizes);
}

/** Where each index points among all the elements of `shape`. On the other axes it keeps its own position. */
function flatPositions(op: string, shape: Shape, indices: Value, axis: number): Value {
  if (indices.rank !== shape.length || indices.shape.some((size, i) => i !== axis && size > shape[i])) {
    invalid(op, `the indices ${show(indices.shape)} must fit within ${show(shape)} on every axis but ${axis}`);
  }
  const dtype = indexTypeFor(sizeOf(shape));
  return stridesOf(shape)
    .map((stride, i) => mul(cast(i === axis ? indices : positionsAlong(indices.shape, i), dtype), stride))
    .reduce((a, b) => add(a, b));
}

const checked = (op: string, y: Value, shape: Shape, indices: Value, axis: number): Value =>
  check(y, allWithin(indices, shape[axis]), `${op}: an index is out of range for axis ${axis} of ${show(shape)}`);

/** As `takeAlong`, for indices that are known to be within the axis. */
export function gatherAlong(x: Value, indices: Value, along: number): Value {
  const axis = axisOf('gatherElements', along, x.rank);
  return gather(reshape(x, [x.size]), flatPositions('gatherElements', x.shape, indices, axis), 0);
}

/** NumPy's take_along_axis: the result has the shape of `indices`. An index outside the axis is an error. */
export const takeAlong = (x: Value, indices: Value, axis: number): Value =>
  checked('gatherElements', gatherAlong(x, indices, axis), x.shape, indices, axisOf('gatherElements', axis, x.rank));

/** The converse of `takeAlong`: `base`, with `updates` combined into its elements, or replacing them in order. */
export function scatterAlong(
  how: Combiner | 'replace',
  base: Value,
  indices: Value,
  updates: Value,
  along: number,
): Value {
  const op = 'scatterElements';
  const axis = axisOf(op, along, base.rank);
  if (!sameShape(indices.shape, updates.shape)) {
    invalid(op, `the indices ${show(indices.shape)} and the updates ${show(updates.shape)} must have one shape`);
  }
  const positions = reshape(flatPositions(op, base.shape, indices, axis), [indices.size, 1]);
  const flat = scatterNd(how, reshape(base, [base.size]), positions, updates);
  return checked(op, reshape(flat, base.shape), base.shape, indices, axis);
}
