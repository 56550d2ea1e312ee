import { quoted } from './arguments.js';
import { invalid } from './errors.js';
import * as dim from './symbolic/dim.js';
import type { Dim, Dims } from './symbolic/shape-env.js';

/** Sizes as plain numbers. `Dims` may also hold symbolic ones. */
export type Shape = readonly number[];

/** For an error about this very run, so a symbolic size shows as the number that it is now. */
export const show = (dims: Dims): string => `[${dims.map((size) => (dim.isSymbolic(size) ? size.example : size))}]`;

/** For what holds in every run, so a symbolic size shows as its expression. */
export const showDims = (dims: Dims): string => `[${dims.join(',')}]`;

export function sizeOf(shape: Shape): number {
  let size = 1;
  for (let axis = 0; axis < shape.length; axis++) size *= shape[axis];
  return size;
}

/** Whether the two are written alike, which assumes nothing of symbolic sizes. */
export function sameShape(a: Dims, b: Dims): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

/** Whether the two are equal, for a check of arguments: symbolic sizes that are equal now must stay so. */
export const equalDims = (a: Dims, b: Dims): boolean =>
  sameShape(a, b) || (a.length === b.length && a.every((size, axis) => dim.equal(size, b[axis])));

/** Row-major strides, in elements. */
export function stridesOf(shape: Shape): number[];
export function stridesOf(dims: Dims): Dim[];
export function stridesOf(dims: Dims): Dim[] {
  const strides = new Array<Dim>(dims.length);
  let stride: Dim = 1;
  for (let axis = dims.length - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    if (axis > 0) stride = dim.mul(stride, dims[axis]);
  }
  return strides;
}

export function axesUpTo(rank: number): number[] {
  const axes: number[] = [];
  for (let axis = 0; axis < rank; axis++) axes.push(axis);
  return axes;
}

/** Whether a size or an offset is whole, and zero or more. */
export const isCount = (size: Dim): boolean =>
  dim.isSymbolic(size) ? dim.atMost(0, size) : Number.isInteger(size) && size >= 0;

export function checkShape(op: string, dims: Dims): void {
  if (!dims.every(isCount) || !Number.isSafeInteger(dim.hint(dim.product(dims)))) {
    invalid(op, `${show(dims)} is not a shape: sizes are whole numbers, zero or more`);
  }
}

/** Resolves an axis that may count from the end. */
export function axisOf(op: string, axis: number, rank: number): number {
  if (!Number.isInteger(axis) || axis < -rank || axis >= rank) {
    invalid(op, `axis ${quoted(axis)} does not exist in a tensor of rank ${rank}`);
  }
  return axis < 0 ? axis + rank : axis;
}

/** Adds leading axes of size 1 until `dims` has `rank` axes. */
export const withRank = <Size extends Dim>(dims: readonly Size[], rank: number): readonly (Size | number)[] =>
  dims.length >= rank ? dims : [...new Array<number>(rank - dims.length).fill(1), ...dims];

/** The size that both broadcast to, if there is one. Two symbolic sizes that are both 1 now are taken to be equal. */
export function broadcastDim(a: Dim, b: Dim): Dim | undefined {
  if (a === b || b === 1) return a;
  if (a === 1) return b;
  if (dim.hint(a) === dim.hint(b) && dim.equal(a, b)) return typeof b === 'number' ? b : dim.simplified(a);
  if (dim.hint(b) === 1 && dim.equal(b, 1)) return a;
  return dim.hint(a) === 1 && dim.equal(a, 1) ? b : undefined;
}

/** The shape that NumPy's rules broadcast both shapes to. */
export function broadcastShapes(op: string, a: Shape, b: Shape): Shape;
export function broadcastShapes(op: string, a: Dims, b: Dims): Dims;
export function broadcastShapes(op: string, a: Dims, b: Dims): Dims {
  if (b.length === 0 || sameShape(a, b)) return a;
  if (a.length === 0) return b;
  const right = withRank(b, a.length);
  return withRank(a, b.length).map(
    (size, axis) =>
      broadcastDim(size, right[axis]) ?? invalid(op, `shapes ${show(a)} and ${show(b)} do not broadcast together`),
  );
}

export function inversePermutation(order: readonly number[]): number[] {
  const inverse = new Array<number>(order.length);
  for (let axis = 0; axis < order.length; axis++) inverse[order[axis]] = axis;
  return inverse;
}
