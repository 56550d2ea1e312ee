import {
  bytesPer,
  type DType,
  type ElementwiseName,
  fromFloat8Bits,
  isBig,
  isFloat,
  roundHalfToEven,
  type Scalar,
  toFloat8Bits,
} from '@sinter/core';
import { erf } from './erf.js';

/** An elementwise op on single elements. Storing the result in a typed array rounds or wraps it. */
export type ScalarFunction<T = Scalar> = (a: T, b: T, c: T) => T | number;
type Table<T> = Partial<Record<ElementwiseName, ScalarFunction<T>>>;

const comparisons = <T extends Scalar>(): Table<T> => ({
  equal: (a, b) => (a === b ? 1 : 0),
  notEqual: (a, b) => (a !== b ? 1 : 0),
  less: (a, b) => (a < b ? 1 : 0),
  lessEqual: (a, b) => (a <= b ? 1 : 0),
  where: (condition, a, b) => (condition ? a : b),
});

const FLOATS: Table<number> = {
  ...comparisons<number>(),
  exp: Math.exp,
  expm1: Math.expm1,
  log: Math.log,
  log1p: Math.log1p,
  sqrt: Math.sqrt,
  rsqrt: (a) => 1 / Math.sqrt(a),
  sin: Math.sin,
  cos: Math.cos,
  tan: Math.tan,
  asin: Math.asin,
  acos: Math.acos,
  atan: Math.atan,
  sinh: Math.sinh,
  cosh: Math.cosh,
  tanh: Math.tanh,
  asinh: Math.asinh,
  acosh: Math.acosh,
  atanh: Math.atanh,
  erf,
  sigmoid: (a) => 1 / (1 + Math.exp(-a)),
  floor: Math.floor,
  ceil: Math.ceil,
  round: roundHalfToEven,
  trunc: Math.trunc,
  atan2: Math.atan2,
  neg: (a) => -a,
  abs: Math.abs,
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  // JavaScript gives NaN where C gives 1.
  pow: (a, b) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b),
  maximum: (a, b) => Math.max(a, b),
  minimum: (a, b) => Math.min(a, b),
  toE4m3: (a) => toFloat8Bits(a, 'e4m3'),
  toE5m2: (a) => toFloat8Bits(a, 'e5m2'),
};

function wrappingPower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) return base * base === 1n ? base ** (exponent & 1n) : 0n;
  let result = 1n;
  for (let left = exponent, square = base; left > 0n; left >>= 1n, square = BigInt.asIntN(64, square * square)) {
    if (left & 1n) result = BigInt.asIntN(64, result * square);
  }
  return result;
}

const integers = (bits: number): Table<number> => ({
  ...FLOATS,
  mul: Math.imul,
  div: (a, b) => (b === 0 ? 0 : Math.trunc(a / b)),
  rem: (a, b) => (b === 0 ? 0 : a % b),
  pow: (a, b) => Number(BigInt.asIntN(32, wrappingPower(BigInt(a), BigInt(b)))),
  fromE4m3: (a) => fromFloat8Bits(a, 'e4m3'),
  fromE5m2: (a) => fromFloat8Bits(a, 'e5m2'),
  not: (a) => ~a,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shiftLeft: (a, b) => (b < 0 || b >= bits ? 0 : a << b),
  shiftRight: (a, b) => Math.floor(a / 2 ** (b < 0 || b >= bits ? bits : b)),
});

const BOOLEANS: Table<number> = { ...integers(1), not: (a) => 1 - a };

const BIG_INTEGERS: Table<bigint> = {
  ...comparisons<bigint>(),
  neg: (a) => -a,
  abs: (a) => (a < 0n ? -a : a),
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => BigInt.asIntN(64, a * b),
  div: (a, b) => (b === 0n ? 0n : a / b),
  rem: (a, b) => (b === 0n ? 0n : a % b),
  pow: wrappingPower,
  maximum: (a, b) => (a - b > 0n ? a : b),
  minimum: (a, b) => (a - b < 0n ? a : b),
  not: (a) => ~a,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shiftLeft: (a, b) => (b < 0n || b >= 64n ? 0n : a << b),
  shiftRight: (a, b) => a >> (b < 0n || b >= 64n ? 64n : b),
};

const SMALL_INTEGERS: Record<number, Table<number>> = { 1: integers(8), 2: integers(16), 4: integers(32) };

/** The function for operands of `dtype`. Core has already checked that the op takes that dtype. */
export function scalarFunction(name: ElementwiseName, dtype: DType): ScalarFunction {
  if (isFloat(dtype)) return FLOATS[name] as ScalarFunction;
  if (isBig(dtype)) return BIG_INTEGERS[name] as ScalarFunction;
  return (dtype === 'bool' ? BOOLEANS : SMALL_INTEGERS[bytesPer(dtype)])[name] as ScalarFunction;
}
