import {
  ALL_DTYPES,
  type DType,
  invalid,
  isBig,
  isFloat,
  kindOf,
  quoted,
  rangeOf,
  type Scalar,
  type Value,
} from '@sinter/core';
import { checkBounds } from './bounds.js';
import type { Tensor } from './tensor.js';

export const isScalar = (given: unknown): given is Scalar => typeof given === 'number' || typeof given === 'bigint';

export function checkDtype(op: string, dtype: DType): DType {
  if (ALL_DTYPES.includes(dtype)) return dtype;
  return invalid(op, `the dtype must be one of ${ALL_DTYPES.join(', ')}, not ${quoted(dtype)}`);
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

/** A copy, since a gradient's rule may read it after the caller has changed the array. */
export function checkList(op: string, name: string, list: readonly number[]): readonly number[] {
  if (Array.isArray(list) && list.findIndex((item) => typeof item !== 'number') < 0) return [...list];
  return invalid(op, `the ${name} must be an array of numbers, not ${quoted(list)}`);
}

/** One axis or several. Negative axes count from the end. */
export type Axes = number | readonly number[];

export function axesOf(op: string, axes: Axes | undefined): readonly number[] | undefined {
  if (axes === undefined || axes === null) return undefined;
  return typeof axes === 'number' ? [axes] : checkList(op, 'axes', axes);
}

/** Applies `use` to an optional argument unless it is left out, so that a 0 or a null reaches the checks in `use`. */
export const ifGiven = <Given, Result>(given: Given | undefined, use: (given: Given) => Result): Result | undefined =>
  given === undefined ? undefined : use(given);

export function checkFloat(op: string, x: Value): Value {
  return isFloat(x.dtype) ? x : invalid(op, `it takes floats, not ${x.dtype}; cast first`);
}

export function checkFlag(op: string, name: string, flag: boolean | undefined, otherwise = false): boolean {
  if (flag === undefined) return otherwise;
  return typeof flag === 'boolean' ? flag : invalid(op, `${name} must be true or false, not ${kindOf(flag)}`);
}

/** Rejects any of the named options that is given, and is not true or false. */
export function checkFlags(op: string, flags: Readonly<Record<string, boolean | undefined>>): void {
  for (const [name, flag] of Object.entries(flags)) checkFlag(op, name, flag);
}

type Bounds = Parameters<typeof checkBounds>[1];

/** `x`, if it is within `bounds`. */
export function checkNumber(op: string, name: string, x: number, bounds: Bounds = 'a finite number'): number {
  checkBounds(op, bounds, { [name]: x });
  return x;
}

export const checkCount = (op: string, name: string, x: number, least: 0 | 1): number =>
  checkNumber(op, name, x, least === 0 ? 'a whole number, zero or more' : 'a whole number, one or more');

export function checkChoice<Choice>(op: string, name: string, given: Choice, choices: readonly Choice[]): Choice {
  if (choices.includes(given)) return given;
  return invalid(
    op,
    `${name} must be one of ${choices.map((choice) => `'${choice}'`).join(', ')}, not ${quoted(given)}`,
  );
}

export function checkTensors(op: string, tensors: readonly Tensor[]): readonly Tensor[] {
  return Array.isArray(tensors) ? tensors : invalid(op, `it takes an array of tensors, not ${kindOf(tensors)}`);
}
