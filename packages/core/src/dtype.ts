const DTYPES = {
  bool: { array: Uint8Array, kind: 'bool' },
  int8: { array: Int8Array, kind: 'signed' },
  uint8: { array: Uint8Array, kind: 'unsigned' },
  int16: { array: Int16Array, kind: 'signed' },
  uint16: { array: Uint16Array, kind: 'unsigned' },
  int32: { array: Int32Array, kind: 'signed' },
  uint32: { array: Uint32Array, kind: 'unsigned' },
  int64: { array: BigInt64Array, kind: 'signed' },
  uint64: { array: BigUint64Array, kind: 'unsigned' },
  float16: { array: Uint16Array, kind: 'float' },
  bfloat16: { array: Uint16Array, kind: 'float' },
  float32: { array: Float32Array, kind: 'float' },
  float64: { array: Float64Array, kind: 'float' },
} as const;

/** The type of a tensor's elements. */
export type DType = keyof typeof DTYPES;
export type Scalar = number | bigint;

/** Elements as they lie in memory. The 16-bit floats are bit patterns in a Uint16Array. */
export type HostArray =
  | Int8Array
  | Uint8Array
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

interface HostArrayConstructor {
  new (length: number): HostArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): HostArray;
  readonly BYTES_PER_ELEMENT: number;
}

export const ALL_DTYPES = Object.keys(DTYPES) as readonly DType[];

export const arrayTypeOf = (dtype: DType): HostArrayConstructor => DTYPES[dtype].array;
export const bytesPer = (dtype: DType): number => DTYPES[dtype].array.BYTES_PER_ELEMENT;
export const isFloat = (dtype: DType): boolean => DTYPES[dtype].kind === 'float';
export const isHalf = (dtype: DType): boolean => dtype === 'float16' || dtype === 'bfloat16';
export const isSigned = (dtype: DType): boolean => DTYPES[dtype].kind === 'signed';
export const isInteger = (dtype: DType): boolean => isSigned(dtype) || DTYPES[dtype].kind === 'unsigned';
export const isBig = (dtype: DType): boolean => dtype === 'int64' || dtype === 'uint64';

const DTYPE_OF_ARRAY: Readonly<Record<string, DType | undefined>> = {
  Int8Array: 'int8',
  Uint8Array: 'uint8',
  Uint8ClampedArray: 'uint8',
  Int16Array: 'int16',
  Uint16Array: 'uint16',
  Int32Array: 'int32',
  Uint32Array: 'uint32',
  BigInt64Array: 'int64',
  BigUint64Array: 'uint64',
  Float32Array: 'float32',
  Float64Array: 'float64',
};

/** A typed array's dtype. Its tag, unlike `instanceof`, also knows a Buffer and an array from another realm. */
export const dtypeOfArray = (data: unknown): DType | undefined =>
  ArrayBuffer.isView(data) ? DTYPE_OF_ARRAY[(data as HostArray)[Symbol.toStringTag]] : undefined;

/** The type that sums and products of `dtype` are carried in. */
export const accumulatorOf = (dtype: DType): DType => (isHalf(dtype) ? 'float32' : dtype);

function limitsOf(dtype: DType): readonly [Scalar, Scalar] {
  if (isFloat(dtype)) return [-Infinity, Infinity];
  if (dtype === 'bool') return [0, 1];
  const count = 1n << BigInt(8 * bytesPer(dtype));
  const low = isSigned(dtype) ? -count / 2n : 0n;
  const high = low + count - 1n;
  return isBig(dtype) ? [low, high] : [Number(low), Number(high)];
}

const RANGES = new Map(ALL_DTYPES.map((dtype) => [dtype, limitsOf(dtype)]));

/** The lowest and highest values; infinite for floats. */
export const rangeOf = (dtype: DType) => RANGES.get(dtype) as readonly [Scalar, Scalar];

/** The 8-bit floats, by their bits of exponent and fraction. They are no dtypes: their bytes are held as uint8. */
export type Float8 = 'e4m3' | 'e5m2';
