import type { Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import { representable } from '../host-data.js';
import type { Op, Pads } from '../op.js';
import { axisOf, checkShape, isCount, sameShape, show, withRank } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { full, result } from './sources.js';

const RESHAPE: Op = { kind: 'reshape' };
const BROADCAST: Op = { kind: 'broadcast' };

/** A kernel branches on each part of a concatenation, so long ones are built as a tree. */
export const MAX_PARTS = 16;

/** What is left of `dims`' product once it is divided by that of `others`. It may be no whole number. */
function quotientOf(dims: Dims, others: Dims): Dim {
  const [all, taken] = [dim.product(dims), dim.product(others)];
  if (typeof all === 'number' && typeof taken === 'number') return all / taken;
  if (dim.isZero(taken)) return Number.NaN;
  return dim.floorDiv(dim.simplified(all), dim.simplified(taken));
}

/** One size may be −1, for whatever is left. */
export function reshape(x: Value, dims: Dims): Value {
  if (sameShape(x.dims, dims)) return x;
  const sizes = [...dims];
  const open = sizes.indexOf(-1);
  if (open >= 0) sizes[open] = quotientOf(x.dims, sizes.toSpliced(open, 1));
  if (!sizes.every(isCount) || !dim.equal(dim.product(sizes), x.numel)) {
    invalid('reshape', `the ${dim.hint(x.numel)} elements of ${show(x.dims)} cannot take the shape ${show(dims)}`);
  }
  return result(RESHAPE, [x], sizes, x.dtype);
}

/**
 * `x`, which broadcasts to `dims`, with each of its sizes written as 1 or as it is there. Sizes that only a guard makes
 * equal then meet in reshapes alone, and all else can tell a broadcast axis by looking.
 */
export function conformed(x: Value, dims: Dims): Value {
  const skipped = dims.length - x.rank;
  const sizes = x.dims.map((size, axis) => (dim.same(size, 1) ? 1 : dims[skipped + axis]));
  return reshape(x, sizes);
}

/** A new value with the same elements, which a tape can tell from `x`. */
export const identity = (x: Value): Value => result(RESHAPE, [x], x.dims, x.dtype);

export function broadcastTo(x: Value, dims: Dims): Value {
  if (sameShape(x.dims, dims)) return x;
  checkShape('broadcastTo', dims);
  const spreads = (size: Dim, axis: number): boolean =>
    size === 1 || dim.equal(size, dim.hint(size) === dim.hint(dims[axis]) ? dims[axis] : 1);
  if (x.rank > dims.length || !withRank(x.dims, dims.length).every(spreads)) {
    invalid('broadcastTo', `${show(x.dims)} does not broadcast to ${show(dims)}`);
  }
  const source = x.symbolic || !dim.areNumbers(dims) ? conformed(x, dims) : x;
  return sameShape(source.dims, dims) ? source : result(BROADCAST, [source], [...dims], x.dtype);
}

/** Axis i of the result is axis `axes[i]` of `x`. */
export function transpose(x: Value, axes: readonly number[]): Value {
  const order = axes.map((axis) => axisOf('transpose', axis, x.rank));
  if (order.length !== x.rank || order.some((axis, i) => order.indexOf(axis) !== i)) {
    invalid('transpose', `${show(axes)} must name each axis of ${show(x.dims)} once`);
  }
  if (order.every((axis, i) => axis === i)) return x;
  const dims = order.map((axis) => x.dims[axis]);
  return result({ kind: 'transpose', order }, [x], dims, x.dtype);
}

/** Takes `sizes[i]` elements along each axis, from `starts[i]`, `steps[i]` apart. A step may be negative. */
export function slice(x: Value, starts: Dims, sizes: Dims, steps?: readonly number[]): Value {
  checkShape('slice', sizes);
  const apart = sizes.map((size, axis) => (size === 1 ? 1 : (steps?.[axis] ?? 1)));
  const inside = (at: Dim, axis: number): boolean => isCount(at) && dim.less(at, x.dims[axis]);
  const fits = (size: Dim, axis: number): boolean =>
    dim.isZero(size) ||
    (Number.isInteger(apart[axis]) &&
      apart[axis] !== 0 &&
      inside(starts[axis], axis) &&
      inside(dim.add(starts[axis], dim.mul(dim.sub(size, 1), apart[axis])), axis));
  if (starts.length !== x.rank || sizes.length !== x.rank || !sizes.every(fits)) {
    invalid('slice', `${show(sizes)} elements from ${show(starts)} in steps of ${show(apart)} leave ${show(x.dims)}`);
  }
  if (sameShape(sizes, x.dims) && apart.every((step) => step === 1)) return x;
  return result({ kind: 'slice', starts: [...starts], steps: apart }, [x], [...sizes], x.dtype);
}

export function checkPads<Size extends Dim>(op: string, pads: Pads<Size>, axes: number): Pads<Size> {
  if (pads.length !== axes || !pads.every((pair) => pair.length === 2 && pair.every(isCount))) {
    const given = JSON.stringify(pads, (_, item) => (dim.isSymbolic(item) ? item.example : item));
    invalid(op, `it needs ${axes} pairs of pads, each zero or more, not ${given}`);
  }
  return pads.map(([before, after]) => [before, after]);
}

export function pad(x: Value, amounts: Pads<Dim>, fill: Scalar = 0): Value {
  const pads = checkPads('pad', amounts, x.rank);
  const dims = x.dims.map((size, axis) => dim.add(dim.add(pads[axis][0], size), pads[axis][1]));
  if (sameShape(dims, x.dims)) return x;
  if (x.isEmpty) return full(dims, fill, x.dtype);
  return result({ kind: 'pad', pads, fill: representable(fill, x.dtype) }, [x], dims, x.dtype);
}

export function concat(values: readonly Value[], along: number): Value {
  if (values.length === 0) invalid('concat', 'it needs at least one tensor');
  const [first] = values;
  const axis = axisOf('concat', along, first.rank);
  for (const { dims, dtype } of values) {
    if (
      dtype !== first.dtype ||
      dims.length !== first.rank ||
      dims.some((size, i) => i !== axis && !dim.equal(size, first.dims[i]))
    ) {
      invalid('concat', `${first.dtype}${show(first.dims)} and ${dtype}${show(dims)} differ outside axis ${axis}`);
    }
  }
  const parts = values
    .filter(({ dims }) => !dim.isZero(dims[axis]))
    .map((part) => (part.symbolic || first.symbolic ? reshape(part, first.dims.with(axis, part.dims[axis])) : part));
  if (parts.length === 1) return parts[0];
  if (parts.length <= MAX_PARTS) {
    const dims = first.dims.with(axis, dim.sum(parts.map((part) => part.dims[axis])));
    return result({ kind: 'concat', axis }, parts, dims, first.dtype);
  }
  const joined: Value[] = [];
  for (let i = 0; i < parts.length; i += MAX_PARTS) joined.push(concat(parts.slice(i, i + MAX_PARTS), axis));
  return concat(joined, axis);
}

/**
 * `past` and then `fresh`, along axis 0. As the result of a program it gets memory with room to spare, so that the next
 * program to append to it writes only the new rows.
 */
export function append(past: Value, fresh: Value): Value {
  const joined = concat([past, fresh], 0);
  if (joined.isEmpty || fresh.isEmpty) return joined;
  const parts = past.isEmpty ? [joined] : joined.inputs;
  return result({ kind: 'concat', axis: 0, grows: true }, parts, joined.dims, joined.dtype);
}
