// How single elements are typed, written and computed in CUDA C++.

import {
  bytesPer,
  type DType,
  type ElementwiseName,
  isFloat,
  isHalf,
  isInteger,
  isSigned,
  rangeOf,
  type Scalar,
} from '@sinter/core';

/** The type that an element is computed in. The 16-bit floats are computed as float, and rounded after each op. */
export function computeType(dtype: DType): string {
  if (isFloat(dtype)) return dtype === 'float64' ? 'double' : 'float';
  return dtype === 'bool' ? 'bool' : `${isSigned(dtype) ? 'i' : 'u'}${8 * bytesPer(dtype)}`;
}

export const storageType = (dtype: DType): string =>
  isHalf(dtype) ? 'u16' : dtype === 'bool' ? 'u8' : computeType(dtype);

const halfName = (dtype: DType): string => (dtype === 'float16' ? 'f16' : 'bf16');

export function fromStorage(stored: string, dtype: DType): string {
  if (isHalf(dtype)) return `from_${halfName(dtype)}(${stored})`;
  return dtype === 'bool' ? `(${stored} != 0)` : stored;
}

export const toStorage = (x: string, dtype: DType): string => (isHalf(dtype) ? `to_${halfName(dtype)}(${x})` : x);

export function literalCode(value: Scalar, dtype: DType): string {
  const type = computeType(dtype);
  if (!isFloat(dtype)) return `(${type})0x${BigInt.asUintN(64, BigInt(value)).toString(16)}ull`;
  const x = Number(value);
  if (Number.isFinite(x)) return `(${type})${Object.is(x, -0) ? '-' : ''}${x.toExponential()}`;
  return `(${type})__uint_as_float(${Number.isNaN(x) ? '0x7fffffffu' : x > 0 ? '0x7f800000u' : '0xff800000u'})`;
}

export function castCode(x: string, from: DType, to: DType): string {
  if (to === 'bool') return `(${x} != 0)`;
  if (!isFloat(from) || !isInteger(to)) return `(${computeType(to)})${x}`;
  const [low, high] = rangeOf(to);
  return `saturate(${x}, ${literalCode(low, to)}, ${literalCode(high, to)})`;
}

type Expression = (operands: readonly string[], dtype: DType) => string;

const math =
  (name: string): Expression =>
  (operands, dtype) =>
    `${name}${dtype === 'float64' ? '' : 'f'}(${operands.join(', ')})`;

const helper =
  (name: string): Expression =>
  (operands, dtype) =>
    `${name}<${computeType(dtype)}>(${operands.join(', ')})`;

const infix =
  (operator: string): Expression =>
  ([a, b]) =>
    `${a} ${operator} ${b}`;

const byKind =
  (forFloats: Expression, forIntegers: Expression): Expression =>
  (operands, dtype) =>
    (isFloat(dtype) ? forFloats : forIntegers)(operands, dtype);

/** Signed overflow is undefined in C++, so integers wrap as unsigned ones. */
const wrapping = (operator: string): Expression =>
  byKind(infix(operator), ([a, b], dtype) => {
    const wide = bytesPer(dtype) === 8 ? 'u64' : 'u32';
    return `(${computeType(dtype)})((${wide})${a} ${operator} (${wide})${b})`;
  });

const negate: Expression = ([a], dtype) => (isFloat(dtype) ? `-${a}` : wrapping('-')(['0', a], dtype));

const EXPRESSIONS: Readonly<Record<ElementwiseName, Expression>> = {
  exp: math('exp'),
  expm1: math('expm1'),
  log: math('log'),
  log1p: math('log1p'),
  sqrt: math('sqrt'),
  rsqrt: math('rsqrt'),
  sin: math('sin'),
  cos: math('cos'),
  // Near its poles, tanf's few units in the last place are a large absolute error.
  tan: ([a]) => `tan((double)${a})`,
  asin: math('asin'),
  acos: math('acos'),
  atan: math('atan'),
  sinh: math('sinh'),
  cosh: math('cosh'),
  tanh: math('tanh'),
  asinh: math('asinh'),
  acosh: math('acosh'),
  atanh: math('atanh'),
  erf: math('erf'),
  sigmoid: ([a], dtype) => (dtype === 'float64' ? `1 / (1 + exp(-${a}))` : `quick_reciprocal(1 + expf(-${a}))`),
  floor: math('floor'),
  ceil: math('ceil'),
  round: math('rint'),
  trunc: math('trunc'),
  atan2: math('atan2'),
  neg: negate,
  abs: byKind(math('fabs'), ([a], dtype) => `${a} < 0 ? ${negate([a], dtype)} : ${a}`),
  add: wrapping('+'),
  sub: wrapping('-'),
  mul: wrapping('*'),
  div: byKind(infix('/'), helper('quotient')),
  rem: byKind(math('fmod'), helper('remainder_of')),
  pow: byKind(math('pow'), helper('power')),
  maximum: helper('maximum'),
  minimum: helper('minimum'),
  equal: infix('=='),
  notEqual: infix('!='),
  less: infix('<'),
  lessEqual: infix('<='),
  not: ([a], dtype) => (dtype === 'bool' ? `!${a}` : `~${a}`),
  and: infix('&'),
  or: infix('|'),
  xor: infix('^'),
  shiftLeft: helper('shift_left'),
  shiftRight: helper('shift_right'),
  where: ([condition, a, b]) => `${condition} ? ${a} : ${b}`,
  toE4m3: ([a]) => `to_e4m3(${a})`,
  toE5m2: ([a]) => `to_e5m2(${a})`,
  fromE4m3: ([a]) => `from_e4m3(${a})`,
  fromE5m2: ([a]) => `from_e5m2(${a})`,
};

/** The function that takes and gives the bits of 16-bit floats for this op, if there is one. It spares conversions. */
export const functionOnBits = (name: ElementwiseName, dtype: DType): string | undefined =>
  isHalf(dtype) && ['add', 'sub', 'mul'].includes(name) ? `${name}_${halfName(dtype)}` : undefined;

/** An elementwise op on operands of `dtype`, each of which is a name. */
export const elementwiseCode = (name: ElementwiseName, operands: readonly string[], dtype: DType): string =>
  EXPRESSIONS[name](operands, dtype);
