// Gathers and scatters whose indices have one element for each element that they move.

import { invalid } from '../errors.js';
import type { Combiner } from '../op.js';
import { add, cast, mul } from '../primitives/elementwise.js';
import { check, gather } from '../primitives/indexing.js';
import { iota } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { axisOf, equalDims, show, showDims, stridesOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { indexTypeFor, scatterNd } from './gathers.js';
import { allWithin } from './indexing.js';

/** 0, 1, … along one axis of `shape`, with size 1 on the others, so that it broadcasts against that shape. */
export function positionsAlong(shape: Dims, along: number): Value {
  const axis = axisOf('positions', along, shape.length);
  const sizes = shape.map((size, i) => (i === axis ? size : 1));
  return reshape(iota(shape[axis]), sizes);
}

/** Where each index points among all the elements of `shape`. On the other axes it keeps its own position. */
function flatPositions(op: string, shape: Dims, indices: Value, axis: number): Value {
  if (indices.rank !== shape.length || indices.dims.some((size, i) => i !== axis && dim.less(shape[i], size))) {
    invalid(op, `the indices ${show(indices.dims)} must fit within ${show(shape)} on every axis but ${axis}`);
  }
  const dtype = indexTypeFor(dim.product(shape));
  return stridesOf(shape)
    .map((stride, i) => mul(cast(i === axis ? indices : positionsAlong(indices.dims, i), dtype), stride))
    .reduce((a, b) => add(a, b));
}

const checked = (op: string, y: Value, shape: Dims, indices: Value, axis: number): Value =>
  check(y, allWithin(indices, shape[axis]), `${op}: an index is out of range for axis ${axis} of ${showDims(shape)}`);

/** As `takeAlong`, for indices that are known to be within the axis. */
export function gatherAlong(x: Value, indices: Value, along: number): Value {
  const axis = axisOf('gatherElements', along, x.rank);
  return gather(reshape(x, [x.numel]), flatPositions('gatherElements', x.dims, indices, axis), 0);
}

/** NumPy's take_along_axis: the result has the shape of `indices`. An index outside the axis is an error. */
export const takeAlong = (x: Value, indices: Value, axis: number): Value =>
  checked('gatherElements', gatherAlong(x, indices, axis), x.dims, indices, axisOf('gatherElements', axis, x.rank));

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
  if (!equalDims(indices.dims, updates.dims)) {
    invalid(op, `the indices ${show(indices.dims)} and the updates ${show(updates.dims)} must have one shape`);
  }
  const positions = reshape(flatPositions(op, base.dims, indices, axis), [indices.numel, 1]);
  const flat = scatterNd(how, reshape(base, [base.numel]), positions, updates);
  return checked(op, reshape(flat, base.dims), base.dims, indices, axis);
}
