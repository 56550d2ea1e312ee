import { constants } from 'node:buffer';
import { totalmem } from 'node:os';
import {
  arrayTypeOf,
  bytesPer,
  type DType,
  type HostArray,
  isBig,
  isFloat,
  isHalf,
  rangeOf,
  type Scalar,
} from './dtype.js';
import { SinterError } from './errors.js';
import { fromBFloat16Bits, fromFloat16Bits, toBFloat16Bits, toFloat16Bits } from './half.js';

/** The system may promise more memory than it has, and then kill the process that fills it. */
const MAX_ARRAY_BYTES = Math.min(constants.MAX_LENGTH, totalmem());
const MIN_UNZEROED_BYTES = 1 << 16;

/** An array for the elements of a tensor. A caller that will write every one can spare the time to zero them. */
export function hostArrayOf(dtype: DType, length: number, contents: 'zeros' | 'any' = 'zeros'): HostArray {
  const bytes = length * bytesPer(dtype);
  let cause: unknown;
  try {
    const ArrayType = arrayTypeOf(dtype);
    const isZeroed = contents === 'zeros' || bytes < MIN_UNZEROED_BYTES;
    if (isZeroed && bytes <= MAX_ARRAY_BYTES) return new ArrayType(length);
    if (bytes <= MAX_ARRAY_BYTES) return new ArrayType(Buffer.allocUnsafeSlow(bytes).buffer, 0, length);
  } catch (error) {
    cause = error;
  }
  const why = cause ? 'its memory is full' : `an array holds at most ${MAX_ARRAY_BYTES}`;
  const message = `the host has no room for ${length} elements of ${dtype} (${bytes} bytes): ${why}. Work on slices.`;
  throw new SinterError('OUT_OF_MEMORY', message, cause ? { cause } : undefined);
}

/** How one number is stored as `dtype`. Integers truncate and saturate, and NaN becomes 0. */
function storeAs(dtype: DType): (x: Scalar) => Scalar {
  if (dtype === 'float16') return (x) => toFloat16Bits(Number(x));
  if (dtype === 'bfloat16') return (x) => toBFloat16Bits(Number(x));
  if (isFloat(dtype)) return Number;
  if (dtype === 'bool') return (x) => (Number(x) === 0 ? 0 : 1);
  const [low, high] = rangeOf(dtype);
  return (x) => {
    if (x <= low) return low;
    if (x >= high) return high;
    const whole = typeof x === 'bigint' ? x : Math.trunc(x) || 0;
    return isBig(dtype) ? BigInt(whole) : Number(whole);
  };
}

/** Stores numbers as `dtype`, in a new array. */
export function encode(numbers: ArrayLike<Scalar>, dtype: DType): HostArray {
  const result = hostArrayOf(dtype, numbers.length);
  const store = storeAs(dtype);
  for (let i = 0; i < numbers.length; i++) result[i] = store(numbers[i]);
  return result;
}

/** The numbers that `data` holds: a new Float32Array for the 16-bit floats, otherwise `data` itself. */
export function decode(data: HostArray, dtype: DType): HostArray {
  if (!isHalf(dtype)) return data;
  const load = dtype === 'float16' ? fromFloat16Bits : fromBFloat16Bits;
  const result = hostArrayOf('float32', data.length);
  for (let i = 0; i < data.length; i++) result[i] = load(data[i] as number);
  return result;
}

/** The value that `x` has once it is stored as `dtype`. */
export function representable(x: Scalar, dtype: DType): Scalar {
  if (dtype === 'float32') return Math.fround(Number(x));
  return isHalf(dtype) ? decode(encode([x], dtype), dtype)[0] : storeAs(dtype)(x);
}

export const bytesOf = (data: ArrayBufferView): Uint8Array =>
  new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
