import type { DType } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Combiner } from '../op.js';
import { add, and, cast, equal, less, mul, type Operand, where } from '../primitives/elementwise.js';
import { check, gather, scatter } from '../primitives/indexing.js';
import { full, iota } from '../primitives/sources.js';
import { reshape, transpose } from '../primitives/views.js';
import { axisOf, equalDims, show, showDims } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { allWithin } from './indexing.js';
import { expandDims, narrow } from './layout.js';

/** The dtype of positions among `count` elements. */
export const indexTypeFor = (count: Dim): DType => (dim.less(count, 2 ** 31) ? 'int32' : 'int64');

/**
 * A gather for each place of the first `batchAxes` axes, which `x` and `indices` share. Indices are not checked: one
 * outside the axis takes some other element of `x`.
 */
export function gatherBatched(x: Value, indices: Value, along: number, batchAxes: number): Value {
  const axis = axisOf('gather', along, x.rank);
  const batchShape = x.dims.slice(0, batchAxes);
  if (batchAxes > axis || !equalDims(batchShape, indices.dims.slice(0, batchAxes))) {
    const shapes = `${show(x.dims)} and the indices ${show(indices.dims)}`;
    invalid('gather', `${shapes} must share ${batchAxes} batch axes, all before axis ${axis}`);
  }
  const taken = indices.dims.slice(batchAxes);
  const shape = x.dims.toSpliced(axis, 1, ...taken);
  const [batch, length] = [dim.product(batchShape), x.dims[axis]];
  if (batch === 1) return gather(x, reshape(indices, taken), axis);
  const [outer, inner] = [dim.product(x.dims.slice(batchAxes, axis)), dim.product(x.dims.slice(axis + 1))];
  const dtype = indexTypeFor(dim.mul(batch, length));
  const starts = mul(cast(reshape(iota(batch), [batch, 1]), dtype), length);
  const rows = add(cast(reshape(indices, [batch, dim.product(taken)]), dtype), starts);
  const swap = (y: Value): Value => transpose(y, [1, 0, 2, 3]);
  const joined = reshape(swap(reshape(x, [batch, outer, length, inner])), [outer, dim.mul(batch, length), inner]);
  return reshape(swap(gather(joined, rows, 1)), shape);
}

/** The length of the last axis of `indices`. It decides the result's rank, so it is assumed as ranks are, and is no pin. */
export function coordinateCountOf(op: string, indices: Value): number {
  const count = indices.dims[axisOf(op, -1, indices.rank)];
  dim.equal(count, dim.hint(count));
  return dim.hint(count);
}

/** The rows of a tensor of `shape` that the coordinates along the last axis of `indices` name. */
function rowsAt(op: string, shape: Dims, indices: Value) {
  const depth = coordinateCountOf(op, indices);
  if (depth > shape.length) invalid(op, `the indices ${show(indices.dims)} go deeper than ${show(shape)}`);
  const [outer, inner] = [indices.dims.slice(0, -1), shape.slice(depth)];
  const [count, rowCount] = [dim.product(outer), dim.product(shape.slice(0, depth))];
  const coordinates = reshape(indices, [count, depth]);
  const dtype = indexTypeFor(rowCount);
  let rows = full([count], 0, dtype);
  let inRange = full([], 1, 'bool');
  for (let axis = 0; axis < depth; axis++) {
    const column = reshape(narrow(coordinates, 1, axis, 1), [count]);
    rows = add(mul(rows, shape[axis]), cast(column, dtype));
    inRange = and(inRange, allWithin(column, shape[axis]));
  }
  return {
    rows,
    table: [rowCount, dim.product(inner)],
    slices: [...outer, ...inner],
    checked: (y: Value): Value => check(y, inRange, `${op}: an index is out of range for ${showDims(shape)}`),
  };
}

/** The slices of `x` at the coordinates along the last axis of `indices`. One outside `x` is an error. */
export function takeNd(x: Value, indices: Value): Value {
  const { rows, table, slices, checked } = rowsAt('gatherNd', x.dims, indices);
  return checked(reshape(gather(reshape(x, table), rows, 0), slices));
}

/** Atomic stores would let any of several updates win, so each row looks up the last one that names it. */
function replaceRows(base: Value, rows: Value, updates: Value): Value {
  if (updates.isEmpty) return base;
  const last = scatter('max', full([base.dims[0]], -1, 'int32'), rows, iota(rows.numel));
  return where(expandDims(less(last, 0), 1), base, gather(updates, last, 0));
}

/** The converse of `takeNd`: `base`, with `updates` combined into its slices, or replacing them in order. */
export function scatterNd(how: Combiner | 'replace', base: Value, indices: Value, updates: Value): Value {
  const { rows, table, slices, checked } = rowsAt('scatterNd', base.dims, indices);
  if (!dim.equal(updates.numel, dim.product(slices))) {
    invalid('scatterNd', `the indices ${show(indices.dims)} need updates ${show(slices)}, not ${show(updates.dims)}`);
  }
  const [into, from] = [reshape(base, table), reshape(updates, [rows.numel, table[1]])];
  const result = how === 'replace' ? replaceRows(into, rows, from) : scatter(how, into, rows, from);
  return checked(reshape(result, base.dims));
}

/** Adds up the slices of `x` that share an id. `ids` has the leading axes of `x`; ids outside the count are dropped. */
export function segmentSum(x: Value, ids: Value, count: Dim): Value {
  if (!equalDims(ids.dims, x.dims.slice(0, ids.rank))) {
    invalid('segmentSum', `the ids ${show(ids.dims)} must have the leading axes of ${show(x.dims)}`);
  }
  const inner = x.dims.slice(ids.rank);
  return scatter(
    'sum',
    full([count, ...inner], 0, x.dtype),
    reshape(ids, [ids.numel]),
    reshape(x, [ids.numel, ...inner]),
  );
}

/** A new last axis of `depth` elements that holds `on` at each index, and `off` elsewhere. */
export const oneHot = (indices: Value, depth: Dim, on: Value, off: Operand): Value =>
  where(equal(expandDims(indices, -1), cast(iota(depth), indices.dtype)), on, off);
