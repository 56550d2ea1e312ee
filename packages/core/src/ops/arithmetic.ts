import { isFloat } from '../dtype.js';
import {
  add,
  and,
  cast,
  div,
  floor,
  less,
  lessEqual,
  maximum,
  minimum,
  mul,
  notEqual,
  type Operand,
  rem,
  sub,
  where,
  xor,
} from '../primitives/elementwise.js';
import type { Value } from '../value.js';

export const greater = (a: Operand, b: Operand): Value => less(b, a);
export const greaterEqual = (a: Operand, b: Operand): Value => lessEqual(b, a);
export const isNotANumber = (x: Value): Value => notEqual(x, x);
export const square = (x: Value): Value => mul(x, x);
export const reciprocal = (x: Value): Value => div(1, x);
export const clamp = (x: Value, low: Operand, high: Operand): Value => minimum(maximum(x, low), high);

/** −1, 0 or 1; NaN stays NaN. */
export const sign = (x: Value): Value => where(less(x, 0), -1, where(greater(x, 0), 1, x));

/** Where truncating division lands one step above flooring division. */
const overshoots = (remainder: Value, b: Value): Value =>
  and(notEqual(remainder, 0), xor(less(remainder, 0), less(b, 0)));

/** The quotient, rounded down. */
export const floorDiv = (a: Value, b: Value): Value =>
  isFloat(a.dtype) ? floor(div(a, b)) : sub(div(a, b), cast(overshoots(rem(a, b), b), a.dtype));

/** The remainder that has the sign of the divisor. */
export function mod(a: Value, b: Value): Value {
  const remainder = rem(a, b);
  return where(overshoots(remainder, b), add(remainder, b), remainder);
}
