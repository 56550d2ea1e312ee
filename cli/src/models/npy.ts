// Reads NumPy's format for one array: a magic word, a version, a header that is a Python literal, and the elements.

import { bytesOf, bytesPer, type DType, hostArrayOf, show, sizeOf, stridesOf } from '@sinter/core';
import type { NamedArray } from './model.js';

const MAGIC = '\x93NUMPY';

const DTYPES = new Map<string, DType>([
  ['b1', 'bool'],
  ...[1, 2, 4, 8].map((bytes) => [`i${bytes}`, `int${8 * bytes}`] as [string, DType]),
  ...[1, 2, 4, 8].map((bytes) => [`u${bytes}`, `uint${8 * bytes}`] as [string, DType]),
  ...[2, 4, 8].map((bytes) => [`f${bytes}`, `float${8 * bytes}`] as [string, DType]),
]);

/** NumPy saves a transposed array as it lies, with the first axis varying fastest. */
function toRowMajor(data: NamedArray['data'], dtype: DType, shape: readonly number[]): NamedArray['data'] {
  const strides = stridesOf(shape.toReversed()).toReversed();
  const result = hostArrayOf(dtype, data.length);
  for (let i = 0; i < data.length; i++) {
    let from = 0;
    for (let axis = shape.length - 1, rest = i; axis >= 0; rest = Math.floor(rest / shape[axis--]))
      from += (rest % shape[axis]) * strides[axis];
    result[i] = data[from];
  }
  return result;
}

export function parseNpy(file: Buffer): Omit<NamedArray, 'name'> {
  if (file.toString('latin1', 0, 2) === 'PK') throw new Error('it is a zip archive. Save each array with numpy.save');
  if (file.length < 12 || file.toString('latin1', 0, 6) !== MAGIC) throw new Error("it is not in NumPy's .npy format");
  const [start, length] = file[6] === 1 ? [10, file.readUInt16LE(8)] : [12, file.readUInt32LE(8)];
  const header = file.toString('latin1', start, start + Math.min(length, 2 ** 16));
  const [, order, code] = /'descr': *'([<>|=])([^']*)'/.exec(header) ?? [];
  const sizes = /'shape': *\(([\d, L]*)\)/.exec(header)?.[1];
  if (sizes === undefined) throw new Error('its header is damaged');
  const dtype = DTYPES.get(code);
  if (!dtype) throw new Error(`it holds ${code ? `the type '${code}'` : 'records'}, not real numbers or bools`);
  const shape = (sizes.match(/\d+/g) ?? []).map(Number);
  const [elements, wanted] = [file.subarray(start + length), sizeOf(shape) * bytesPer(dtype)];
  if (elements.length !== wanted)
    throw new Error(`${dtype}${show(shape)} takes ${wanted} bytes, but it has ${elements.length}`);
  const data = hostArrayOf(dtype, sizeOf(shape));
  const [bytes, width] = [bytesOf(data), bytesPer(dtype)];
  bytes.set(elements);
  if (order === '>') for (let at = 0; at < bytes.length; at += width) bytes.subarray(at, at + width).reverse();
  return { dtype, shape, data: /'fortran_order': *True/.test(header) ? toRowMajor(data, dtype, shape) : data };
}
