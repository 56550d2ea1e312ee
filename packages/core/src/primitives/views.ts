import type { Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import { representable } from '../host-data.js';
import type { Op, Pads } from '../op.js';
import { axisOf, checkShape, type Shape, sameShape, show, sizeOf, withRank } from '../shape.js';
import type { Value } from '../value.js';
import { full, result } from './sources.js';

const RESHAPE: Op = { kind: 'reshape' };
const BROADCAST: Op = { kind: 'broadcast' };

/** A kernel branches on each part of a concatenation, so long ones are built as a tree. */
export const MOST_PARTS = 16;

/** One size may be −1, for whatever is left. */
export function reshape(x: Value, shape: Shape): Value {
  if (sameShape(x.shape, shape)) return x;
  const sizes = [...shape];
  const open = sizes.indexOf(-1);
  if (open >= 0) sizes[open] = x.size / -sizeOf(shape);
  if (sizeOf(sizes) !== x.size || !sizes.every((size) => Number.isInteger(size) && size >= 0)) {
    invalid('reshape', `the ${x.size} elements of ${show(x.shape)} cannot take the shape ${show(shape)}`);
  }
  return result(RESHAPE, [x], sizes, x.dtype);
}

/** A new value with the same elements, which a tape can tell from `x`. */
export const identity = (x: Value): Value => result(RESHAPE, [x], x.shape, x.dtype);

export function broadcastTo(x: Value, shape: Shape): Value {
  if (sameShape(x.shape, shape)) return x;
  checkShape('broadcastTo', shape);
  if (x.rank > shape.length || withRank(x.shape, shape.length).some((size, i) => size !== 1 && size !== shape[i])) {
    invalid('broadcastTo', `${show(x.shape)} does not broadcast to ${show(shape)}`);
  }
  return result(BROADCAST, [x], [...shape], x.dtype);
}

/** Axis i of the result is axis `axes[i]` of `x`. */
export function transpose(x: Value, axes: readonly number[]): Value {
  const order = axes.map((axis) => axisOf('transpose', axis, x.rank));
  if (order.length !== x.rank || order.some((axis, i) => order.indexOf(axis) !== i)) {
    invalid('transpose', `${show(axes)} must name each axis of ${show(x.shape)} once`);
  }
  if (order.every((axis, i) => axis === i)) return x;
  const shape = order.map((axis) => x.shape[axis]);
  return result({ kind: 'transpose', order }, [x], shape, x.dtype);
}

/** Takes `sizes[i]` elements along each axis, from `starts[i]`, `steps[i]` apart. A step may be negative. */
export function slice(x: Value, starts: readonly number[], sizes: Shape, steps?: readonly number[]): Value {
  checkShape('slice', sizes);
  const apart = sizes.map((size, axis) => (size === 1 ? 1 : (steps?.[axis] ?? 1)));
  const inside = (at: number, axis: number): boolean => Number.isInteger(at) && at >= 0 && at < x.shape[axis];
  const fits = (size: number, axis: number): boolean =>
    size === 0 ||
    (Number.isInteger(apart[axis]) &&
      apart[axis] !== 0 &&
      inside(starts[axis], axis) &&
      inside(starts[axis] + (size - 1) * apart[axis], axis));
  if (starts.length !== x.rank || sizes.length !== x.rank || !sizes.every(fits)) {
    invalid('slice', `${show(sizes)} elements from ${show(starts)} in steps of ${show(apart)} leave ${show(x.shape)}`);
  }
  if (sameShape(sizes, x.shape) && apart.every((step) => step === 1)) return x;
  return result({ kind: 'slice', starts: [...starts], steps: apart }, [x], [...sizes], x.dtype);
}

export function checkPads(op: string, pads: Pads, axes: number): Pads {
  const valid = (pair: readonly number[]): boolean =>
    pair.length === 2 && pair.every((count) => Number.isInteger(count) && count >= 0);
  if (pads.length !== axes || !pads.every(valid)) {
    invalid(op, `it needs ${axes} pairs of pads, each zero or more, not ${JSON.stringify(pads)}`);
  }
  return pads.map(([before, after]) => [before, after]);
}

export function pad(x: Value, amounts: Pads, fill: Scalar = 0): Value {
  const pads = checkPads('pad', amounts, x.rank);
  const shape = x.shape.map((size, axis) => pads[axis][0] + size + pads[axis][1]);
  if (sameShape(shape, x.shape)) return x;
  if (x.size === 0) return full(shape, fill, x.dtype);
  return result({ kind: 'pad', pads, fill: representable(fill, x.dtype) }, [x], shape, x.dtype);
}

export function concat(values: readonly Value[], along: number): Value {
  if (values.length === 0) invalid('concat', 'it needs at least one tensor');
  const [first] = values;
  const axis = axisOf('concat', along, first.rank);
  let length = 0;
  for (const { shape, dtype } of values) {
    if (
      dtype !== first.dtype ||
      shape.length !== first.rank ||
      shape.some((n, i) => i !== axis && n !== first.shape[i])
    ) {
      invalid('concat', `${first.dtype}${show(first.shape)} and ${dtype}${show(shape)} differ outside axis ${axis}`);
    }
    length += shape[axis];
  }
  const parts = values.filter((value) => value.shape[axis] > 0);
  if (parts.length === 1) return parts[0];
  if (parts.length <= MOST_PARTS) {
    return result({ kind: 'concat', axis }, parts, first.shape.with(axis, length), first.dtype);
  }
  const joined: Value[] = [];
  for (let i = 0; i < parts.length; i += MOST_PARTS) joined.push(concat(parts.slice(i, i + MOST_PARTS), axis));
  return concat(joined, axis);
}
