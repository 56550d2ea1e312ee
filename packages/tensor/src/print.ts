import {
  concat,
  type DType,
  decode,
  isFloat,
  messageOf,
  narrow,
  type Scalar,
  sizeOf,
  stridesOf,
  type Value,
} from '@sinter/core';
import type { Runtime } from '@sinter/runtime';

/** A larger tensor shows only a few elements at each end of each axis. */
const MAX_ELEMENTS = 200;
const MAX_PRINTED = 2000;

function printNumber(x: Scalar, dtype: DType): string {
  if (dtype === 'bool') return String(x !== 0);
  return isFloat(dtype) ? String(Number(Number(x).toPrecision(6))) : String(x);
}

function readEdges(
  runtime: Runtime,
  value: Value,
  cut: readonly boolean[],
  edge: number,
): { texts: string[]; shape: readonly number[] } {
  let edges = value;
  for (const [axis, length] of value.shape.entries()) {
    if (cut[axis]) edges = concat([narrow(edges, axis, 0, edge), narrow(edges, axis, length - edge, edge)], axis);
  }
  runtime.hold(edges);
  try {
    const numbers: ArrayLike<Scalar> = decode(runtime.read(edges), value.dtype);
    return { texts: Array.from(numbers, (x) => printNumber(x, value.dtype)), shape: edges.shape };
  } finally {
    runtime.release(edges);
  }
}

function layOut(texts: readonly string[], shape: readonly number[], cut: readonly boolean[]): string {
  const width = shape.length > 1 ? Math.max(...texts.map((text) => text.length)) : 0;
  const strides = stridesOf(shape);
  const print = (axis: number, offset: number): string => {
    if (axis === shape.length) return texts[offset].padStart(width);
    const parts = Array.from({ length: shape[axis] }, (_, i) => print(axis + 1, offset + i * strides[axis]));
    if (cut[axis]) parts.splice(shape[axis] / 2, 0, '...');
    return `[${parts.join(axis === shape.length - 1 ? ', ' : `,\n${' '.repeat(axis + 1)}`)}]`;
  };
  return print(0, 0);
}

/** The elements of a held value as nested rows, or the reason why they cannot be read. */
export function printElements(runtime: Runtime, value: Value): string {
  if (value.size === 0) return '[]';
  const edge = [3, 2, 1].find((ends) => sizeOf(value.shape.map((length) => Math.min(length, 2 * ends))) <= MAX_PRINTED);
  if (edge === undefined) return '[...]';
  const cut = value.shape.map((length) => value.size > MAX_ELEMENTS && length > 2 * edge);
  try {
    const { texts, shape } = readEdges(runtime, value, cut, edge);
    return layOut(texts, shape, cut);
  } catch (error) {
    return `(${messageOf(error)})`;
  }
}
