import {
  ALL_DTYPES,
  arrayTypeOf,
  bytesPer,
  type DType,
  type Float8,
  type HostArray,
  type Shape,
  sizeOf,
  type TensorType,
} from '@sinter/core';

/** ONNX's element types, by code, under onnxruntime-node's names where it has one. */
const NAMES = [
  'undefined',
  'float32',
  'uint8',
  'int8',
  'uint16',
  'int16',
  'int32',
  'int64',
  'string',
  'bool',
  'float16',
  'float64',
  'uint32',
  'uint64',
  'complex64',
  'complex128',
  'bfloat16',
  'float8e4m3fn',
  'float8e4m3fnuz',
  'float8e5m2',
  'float8e5m2fnuz',
  'uint4',
  'int4',
];

const DTYPES = new Map(ALL_DTYPES.map((dtype) => [NAMES.indexOf(dtype), dtype]));

export const typeNameOf = (code: number): string => NAMES[code] ?? `type ${code}`;

/** −1 for a name that ONNX does not have. */
export const typeCodeOf = (name: string): number => NAMES.indexOf(name);

/** Sinter's dtype for an element type, if it has one. */
export const dtypeOf = (code: number | undefined): DType | undefined => DTYPES.get(code ?? 0);

/** A constant of 4-bit integers. The device holds its bytes, as a list of uint8. */
export interface Nibbles {
  readonly shape: Shape;
  readonly signed: boolean;
}

export function nibblesOf({ type, shape }: { type: number; shape: Shape }): Nibbles | undefined {
  return NAMES[type] === 'int4' || NAMES[type] === 'uint4' ? { shape, signed: NAMES[type] === 'int4' } : undefined;
}

/** The format of an element type that is an 8-bit float. The device holds those as uint8. */
export const float8Of = (code: number | undefined): Float8 | undefined =>
  (({ float8e4m3fn: 'e4m3', float8e5m2: 'e5m2' }) as const)[NAMES[code ?? 0] as 'float8e5m2'];

/** The dtype in which the device holds the elements of a type, if it can. */
export const storedDtypeOf = (code: number | undefined): DType | undefined =>
  float8Of(code) ? 'uint8' : dtypeOf(code);

/** How the device holds a constant, if it can. */
export function storedTypeOf(constant: { type: number; shape: Shape }): TensorType | undefined {
  if (nibblesOf(constant)) return { dtype: 'uint8', shape: [Math.ceil(sizeOf(constant.shape) / 2)] };
  const dtype = storedDtypeOf(constant.type);
  return dtype && { dtype, shape: constant.shape };
}

/** Sees memory as elements, without copying it. */
export function elementsOf(memory: ArrayBuffer | ArrayBufferView, dtype: DType): HostArray {
  const [buffer, offset] = ArrayBuffer.isView(memory) ? [memory.buffer, memory.byteOffset] : [memory, 0];
  return new (arrayTypeOf(dtype))(buffer, offset, memory.byteLength / bytesPer(dtype));
}
