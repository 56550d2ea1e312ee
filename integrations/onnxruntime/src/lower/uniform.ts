import { bytesPer, type Dim, dim, isInteger, isSigned, nameOf, type Value } from '@sinter/core';

const MOVEMENTS = ['reshape', 'broadcast', 'transpose', 'slice', 'concat'];

/** The size that every element of an integer tensor is, if that follows from how it was made. */
export function uniformSizeOf(value: Value): Dim | undefined {
  const { op, inputs, dtype } = value;
  const name = nameOf(op);
  if (!isInteger(dtype) || !isSigned(dtype) || bytesPer(dtype) < 4) return undefined;
  if (op.kind === 'size') return op.value;
  if (op.kind === 'literal') return Math.abs(Number(op.value)) < 2 ** 30 ? Number(op.value) : undefined;
  if (![...MOVEMENTS, 'cast', 'sum', 'add', 'sub'].includes(name)) return undefined;
  const sizes = inputs.flatMap((input) => uniformSizeOf(input) ?? []);
  if (sizes.length < inputs.length) return undefined;
  if (name === 'add' || name === 'sub') return dim[name](sizes[0], sizes[1]);
  if (op.kind === 'reduce') return dim.product([sizes[0], ...op.axes.map((axis) => inputs[0].dims[axis])]);
  return sizes.every((size) => dim.same(size, sizes[0])) ? sizes[0] : undefined;
}
