import { quoted } from './arguments.js';
import { invalid } from './errors.js';

export type Shape = readonly number[];

export const show = (shape: Shape): string => `[${shape.join(',')}]`;

export function sizeOf(shape: Shape): number {
  let size = 1;
  for (let axis = 0; axis < shape.length; axis++) size *= shape[axis];
  return size;
}

export function sameShape(a: Shape, b: Shape): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

/** Row-major strides, in elements. */
export function stridesOf(shape: Shape): number[] {
  const strides = new Array<number>(shape.length);
  for (let axis = shape.length - 1, stride = 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  return strides;
}

export function axesUpTo(rank: number): number[] {
  const axes: number[] = [];
  for (let axis = 0; axis < rank; axis++) axes.push(axis);
  return axes;
}

export function checkShape(op: string, shape: Shape): void {
  if (!shape.every((size) => Number.isInteger(size) && size >= 0) || !Number.isSafeInteger(sizeOf(shape))) {
    invalid(op, `${show(shape)} is not a shape: sizes are whole numbers, zero or more`);
  }
}

/** Resolves an axis that may count from the end. */
export function axisOf(op: string, axis: number, rank: number): number {
  if (!Number.isInteger(axis) || axis < -rank || axis >= rank) {
    invalid(op, `axis ${quoted(axis)} does not exist in a tensor of rank ${rank}`);
  }
  return axis < 0 ? axis + rank : axis;
}

/** Adds leading axes of size 1 until `shape` has `rank` axes. */
export const withRank = (shape: Shape, rank: number): Shape =>
  shape.length >= rank ? shape : [...new Array<number>(rank - shape.length).fill(1), ...shape];

/** The shape that NumPy's rules broadcast both shapes to. */
export function broadcastShapes(op: string, a: Shape, b: Shape): Shape {
  if (b.length === 0 || sameShape(a, b)) return a;
  if (a.length === 0) return b;
  const right = withRank(b, a.length);
  return withRank(a, b.length).map((size, axis) => {
    if (size === right[axis] || right[axis] === 1) return size;
    return size === 1 ? right[axis] : invalid(op, `shapes ${show(a)} and ${show(b)} do not broadcast together`);
  });
}

export function inversePermutation(order: readonly number[]): number[] {
  const inverse = new Array<number>(order.length);
  for (let axis = 0; axis < order.length; axis++) inverse[order[axis]] = axis;
  return inverse;
}
