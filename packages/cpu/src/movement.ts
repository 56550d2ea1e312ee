import { dim, encode, type HostArray, type OpOf, type Scalar, sizeOf, stridesOf, type Value } from '@sinter/core';
import { allocate, contiguous, copy, type Layout } from './strided.js';

const dot = (a: readonly number[], b: readonly number[]): number => a.reduce((total, x, i) => total + x * b[i], 0);

export const filled = (value: Value, fill: Scalar): HostArray =>
  allocate(value.dtype, value.size).fill(encode([fill], value.dtype)[0] as never);

/** The elements of `value`, read from `data` through a layout. */
export const view = (value: Value, data: HostArray, layout: Layout): HostArray =>
  copy(value.shape, data, layout, allocate(value.dtype, value.size), contiguous(value.shape));

export function transpose({ order }: OpOf<'transpose'>, value: Value, data: HostArray): HostArray {
  const strides = stridesOf(value.inputs[0].shape);
  return view(value, data, { offset: 0, strides: order.map((axis) => strides[axis]) });
}

export function slice(op: OpOf<'slice'>, value: Value, data: HostArray): HostArray {
  const [starts, steps] = [op.starts.map(dim.pin), op.steps];
  if (value.rank === 1 && steps[0] === 1) return data.slice(starts[0], starts[0] + value.size);
  const strides = stridesOf(value.inputs[0].shape);
  return view(value, data, { offset: dot(starts, strides), strides: strides.map((stride, i) => stride * steps[i]) });
}

export function pad({ pads, fill }: OpOf<'pad'>, value: Value, data: HostArray): HostArray {
  const [{ shape }] = value.inputs;
  const strides = stridesOf(value.shape);
  const starts = pads.map(([before]) => dim.pin(before));
  return copy(shape, data, contiguous(shape), filled(value, fill), { offset: dot(starts, strides), strides });
}

export function concat({ axis }: OpOf<'concat'>, value: Value, data: readonly HostArray[]): HostArray {
  const result = allocate(value.dtype, value.size);
  const strides = stridesOf(value.shape);
  let offset = 0;
  value.inputs.forEach(({ shape }, i) => {
    if (axis === 0) result.set(data[i] as never, offset);
    else copy(shape, data[i], contiguous(shape), result, { offset, strides });
    offset += shape[axis] * strides[axis];
  });
  return result;
}

export function gather({ axis }: OpOf<'gather'>, value: Value, [source, indices]: readonly HostArray[]): HostArray {
  const [{ shape }] = value.inputs;
  const width = sizeOf(shape.slice(axis + 1));
  const result = allocate(value.dtype, value.size);
  for (let next = 0, outer = 0; next < result.length; outer += shape[axis]) {
    for (const index of indices) {
      const start = (outer + Math.min(Math.max(Number(index), 0), shape[axis] - 1)) * width;
      for (let i = 0; i < width; i++) result[next++] = source[start + i];
    }
  }
  return result;
}
