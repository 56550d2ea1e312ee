import { ALL_DTYPES, type DType, invalid, isBig, isFloat, rangeOf, type Scalar } from '@sinter/core';
import { kindOf } from './tensor.js';

export const isScalar = (given: unknown): given is Scalar => typeof given === 'number' || typeof given === 'bigint';

export function checkDtype(op: string, dtype: DType): DType {
  if (ALL_DTYPES.includes(dtype)) return dtype;
  return invalid(op, `the dtype must be one of ${ALL_DTYPES.join(', ')}, not '${String(dtype)}'`);
}

/** Rejects a number that an integer or bool dtype would silently change. */
export function checkScalar(op: string, x: Scalar, dtype: DType): Scalar {
  if (!isScalar(x)) invalid(op, `it takes a number, not ${kindOf(x)}`);
  if (isFloat(dtype)) return x;
  const [low, high] = rangeOf(dtype);
  const whole = typeof x === 'bigint' || Number.isInteger(x);
  if (!whole || x < low || x > high) invalid(op, `${dtype} cannot hold ${x}; cast to a dtype that can`);
  return isBig(dtype) ? BigInt(x) : x;
}

export function checkList(op: string, name: string, list: readonly number[]): readonly number[] {
  if (!Array.isArray(list)) invalid(op, `the ${name} must be an array of numbers, not ${kindOf(list)}`);
  return list;
}

/** Rejects unknown options, because a misspelt one would otherwise give a wrong result without a word. */
export function checkOptions<Options extends object>(
  op: string,
  options: Options,
  names: readonly (keyof Options)[],
): void {
  const listed = (): string => names.join(', ');
  if (typeof options !== 'object' || options === null || Array.isArray(options) || 'handle' in options) {
    invalid(op, `the options must be an object with any of ${listed()}, not ${kindOf(options)}`);
  }
  for (const name of Object.keys(options)) {
    if (!names.includes(name as keyof Options))
      invalid(op, `there is no option '${name}'; the options are ${listed()}`);
  }
}
