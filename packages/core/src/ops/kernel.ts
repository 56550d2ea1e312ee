// A user's own CUDA kernel as a primitive.

import { alignUp } from '../alignment.js';
import { bytesPer, type DType } from '../dtype.js';
import type { OpOf } from '../op.js';
import { full, literal, result } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { sizeOf } from '../shape.js';
import { byteLengthOf, type TensorType, type Value } from '../value.js';
import { narrow, stack } from './layout.js';

export type KernelLaunch = Omit<OpOf<'kernel'>, 'kind' | 'outputs' | 'numbers'>;

const COPY_THREADS = 256;
const COPY = `template <class From, class To>
__global__ void unpack(const From* from, To* to, long long offset, long long count) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] = ((const To*)((const char*)from + offset))[i];
}`;

/** The elements of `type` that start `offset` bytes into `packed`. A graph has no view of one dtype as another. */
function unpacked(packed: Value, offset: number, { shape, dtype }: TensorType): Value {
  const count = sizeOf(shape);
  if (count === 0) return full(shape, 0, dtype);
  if (dtype === packed.dtype) return reshape(narrow(packed, 0, offset / bytesPer(dtype), count), shape);
  const gridSize = Math.ceil(count / COPY_THREADS);
  const launch = { name: 'unpack', source: COPY, gridSize, threads: COPY_THREADS, zeroed: false };
  const numbers = [offset, count].map((number) => literal(number, 'float64'));
  return customKernel(launch, [packed], [{ shape, dtype }], numbers)[0];
}

/**
 * The results of a CUDA function that takes a pointer to each input and to each output, and then the float64 scalars
 * `numbers`. A primitive has one result, so several outputs lie in one buffer. Their offsets travel with the numbers,
 * so that no size is part of the source.
 */
export function customKernel(
  launch: KernelLaunch,
  inputs: readonly Value[],
  types: readonly TensorType[],
  numbers: readonly Value[],
): Value[] {
  let bytes = 0;
  const offsets = types.map((type) => {
    const offset = alignUp(bytes);
    bytes = offset + byteLengthOf(type);
    return offset;
  });
  const outputs: DType[] = types.map(({ dtype }) => dtype);
  const scalars = [...offsets.slice(1).map((offset) => literal(offset, 'float64')), ...numbers];
  const operands = [
    // No device meets an empty buffer.
    ...inputs.map((input) => (input.isEmpty ? full([1], 0, input.dtype) : input)),
    scalars.length > 0 ? stack(scalars, 0) : full([1], 0, 'float64'),
  ];
  const op = { kind: 'kernel', ...launch, outputs, numbers: numbers.length } as const;
  const [{ shape, dtype }] = types;
  if (types.length === 1) return [result(op, operands, [...shape], dtype)];
  const packed = result(op, operands, [Math.ceil(bytes / bytesPer(dtype))], dtype);
  return types.map((type, i) => unpacked(packed, offsets[i], type));
}
