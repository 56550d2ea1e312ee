import type { Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import { broadcastTo, concat, pad, reshape, slice, transpose } from '../primitives/views.js';
import { axesUpTo, axisOf, equalDims, isCount, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

export const expandDims = (x: Value, axis: number): Value =>
  reshape(x, x.dims.toSpliced(axisOf('expandDims', axis, x.rank + 1), 0, 1));

/** Drops the given axes of size 1, or all of them. */
export function squeeze(x: Value, axes?: readonly number[]): Value {
  const dropped = axes?.map((axis) => axisOf('squeeze', axis, x.rank));
  if (dropped?.some((axis) => !dim.equal(x.dims[axis], 1))) {
    invalid('squeeze', `axes ${show(dropped)} of ${show(x.dims)} are not all of size 1`);
  }
  const kept = x.dims.filter((size, axis) => (dropped ? !dropped.includes(axis) : !dim.equal(size, 1)));
  return reshape(x, kept);
}

export function moveAxis(x: Value, from: number, to: number): Value {
  const axis = axisOf('moveAxis', from, x.rank);
  const others = axesUpTo(x.rank).toSpliced(axis, 1);
  return transpose(x, others.toSpliced(axisOf('moveAxis', to, x.rank), 0, axis));
}

/** [N, C, ...spatial] to [N, ...spatial, C], the layout of convolution and pooling. Filters move the same way. */
export const toChannelsLast = (x: Value): Value => moveAxis(x, 1, -1);
export const toChannelsFirst = (x: Value): Value => moveAxis(x, -1, 1);

/** `length` elements of one axis, from `start`, `step` apart. */
export function narrow(x: Value, along: number, start: Dim, length: Dim, step = 1): Value {
  const axis = axisOf('slice', along, x.rank);
  const only = <Size extends Dim>(value: Size, otherwise: Size): Size[] =>
    x.dims.map((_, i) => (i === axis ? value : otherwise));
  return slice(x, only<Dim>(start, 0), x.dims.with(axis, length), only<number>(step, 1));
}

export function padAxis(x: Value, along: number, before: Dim, after: Dim, fill: Scalar = 0): Value {
  const axis = axisOf('pad', along, x.rank);
  const pads = x.dims.map((_, i) => (i === axis ? ([before, after] as const) : ([0, 0] as const)));
  return pad(x, pads, fill);
}

export const reverse = (x: Value, axes: readonly number[]): Value =>
  axes.reduce((y, axis) => {
    const length = y.dims[axisOf('reverse', axis, y.rank)];
    return narrow(y, axis, dim.sub(length, 1), length, -1);
  }, x);

export function split(x: Value, axis: number, lengths: Dims): Value[] {
  if (!dim.equal(dim.sum(lengths), x.dims[axisOf('split', axis, x.rank)])) {
    invalid('split', `the lengths ${show(lengths)} do not add up to axis ${axis} of ${show(x.dims)}`);
  }
  let end: Dim = 0;
  return lengths.map((length) => {
    const start = end;
    end = dim.add(end, length);
    return narrow(x, axis, start, length);
  });
}

export function stack(values: readonly Value[], axis: number): Value {
  if (values.length === 0) invalid('stack', 'it needs at least one tensor');
  const [first] = values;
  const odd = values.find(({ dims, dtype }) => dtype !== first.dtype || !equalDims(dims, first.dims));
  if (odd) invalid('stack', `${first.dtype}${show(first.dims)} and ${odd.dtype}${show(odd.dims)} differ`);
  const at = axisOf('stack', axis, first.rank + 1);
  const parts = values.map((value) => expandDims(value, at));
  return concat(parts, axis);
}

/** Each element of an axis, `count` times in a row. As a view, it fuses into whatever reads it. */
export function repeatEach(x: Value, axis: number, count: Dim): Value {
  const copies = broadcastTo(expandDims(x, axis + 1), x.dims.toSpliced(axis + 1, 0, count));
  return reshape(copies, x.dims.with(axis, dim.mul(x.dims[axis], count)));
}

export function tile(x: Value, repeats: Dims): Value {
  if (repeats.length !== x.rank) invalid('tile', `${show(repeats)} needs one count for each axis of ${show(x.dims)}`);
  if (!repeats.every(isCount)) {
    invalid('tile', `${show(repeats)} must be whole numbers, zero or more`);
  }
  const spaced = x.dims.flatMap((size) => [1, size]);
  const repeated = x.dims.flatMap((size, axis) => [repeats[axis], size]);
  const joined = x.dims.map((size, axis) => dim.mul(repeats[axis], size));
  return reshape(broadcastTo(reshape(x, spaced), repeated), joined);
}
