import type { Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import { broadcastTo, concat, pad, reshape, slice, transpose } from '../primitives/views.js';
import { axesUpTo, axisOf, sameShape, show } from '../shape.js';
import type { Value } from '../value.js';

export const expandDims = (x: Value, axis: number): Value =>
  reshape(x, x.shape.toSpliced(axisOf('expandDims', axis, x.rank + 1), 0, 1));

/** Drops the given axes of size 1, or all of them. */
export function squeeze(x: Value, axes?: readonly number[]): Value {
  const dropped = axes?.map((axis) => axisOf('squeeze', axis, x.rank));
  if (dropped?.some((axis) => x.shape[axis] !== 1)) {
    invalid('squeeze', `axes ${show(dropped)} of ${show(x.shape)} are not all of size 1`);
  }
  const kept = x.shape.filter((size, axis) => (dropped ? !dropped.includes(axis) : size !== 1));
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
export function narrow(x: Value, along: number, start: number, length: number, step = 1): Value {
  const axis = axisOf('slice', along, x.rank);
  const only = (value: number, otherwise: number): number[] => x.shape.map((_, i) => (i === axis ? value : otherwise));
  return slice(x, only(start, 0), x.shape.with(axis, length), only(step, 1));
}

export function padAxis(x: Value, along: number, before: number, after: number, fill: Scalar = 0): Value {
  const axis = axisOf('pad', along, x.rank);
  const pads = x.shape.map((_, i) => (i === axis ? ([before, after] as const) : ([0, 0] as const)));
  return pad(x, pads, fill);
}

export const reverse = (x: Value, axes: readonly number[]): Value =>
  axes.reduce((y, axis) => {
    const length = y.shape[axisOf('reverse', axis, y.rank)];
    return narrow(y, axis, length - 1, length, -1);
  }, x);

export function split(x: Value, axis: number, lengths: readonly number[]): Value[] {
  if (lengths.reduce((total, length) => total + length, 0) !== x.shape[axisOf('split', axis, x.rank)]) {
    invalid('split', `the lengths ${show(lengths)} do not add up to axis ${axis} of ${show(x.shape)}`);
  }
  let end = 0;
  return lengths.map((length) => {
    end += length;
    return narrow(x, axis, end - length, length);
  });
}

export function stack(values: readonly Value[], axis: number): Value {
  if (values.length === 0) invalid('stack', 'it needs at least one tensor');
  const [first] = values;
  const odd = values.find(({ shape, dtype }) => dtype !== first.dtype || !sameShape(shape, first.shape));
  if (odd) invalid('stack', `${first.dtype}${show(first.shape)} and ${odd.dtype}${show(odd.shape)} differ`);
  const at = axisOf('stack', axis, first.rank + 1);
  const parts = values.map((value) => expandDims(value, at));
  return concat(parts, axis);
}

export function tile(x: Value, repeats: readonly number[]): Value {
  if (repeats.length !== x.rank) invalid('tile', `${show(repeats)} needs one count for each axis of ${show(x.shape)}`);
  if (!repeats.every((count) => Number.isInteger(count) && count >= 0)) {
    invalid('tile', `${show(repeats)} must be whole numbers, zero or more`);
  }
  const spaced = x.shape.flatMap((size) => [1, size]);
  const repeated = x.shape.flatMap((size, axis) => [repeats[axis], size]);
  const joined = x.shape.map((size, axis) => repeats[axis] * size);
  return reshape(broadcastTo(reshape(x, spaced), repeated), joined);
}
