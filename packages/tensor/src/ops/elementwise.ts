import * as core from '@sinter/core';
import { type DType, invalid, type Value } from '@sinter/core';
import { checkDtype } from '../arguments.js';
import { type Operand, record, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';

const binary = (op: string, a: Operand, b: Operand, build: (a: Value, b: Value) => Value): Tensor =>
  record(op, [a, b], (from) => {
    const [left, right] = from.operands(a, b);
    return build(left, right);
  });

// Other libraries give a float for 7 / 2, so a truncated quotient would be a silent surprise.
const divideFloats = (a: Value, b: Value): Value =>
  core.isFloat(a.dtype)
    ? core.div(a, b)
    : invalid('div', `it takes floats, not ${a.dtype}; cast first, or use floorDiv`);

/** a + b. As in every op of two operands, they have one dtype and their shapes broadcast as in NumPy. */
export const add = (a: Operand, b: Operand): Tensor => binary('add', a, b, core.add);

/** a − b. */
export const sub = (a: Operand, b: Operand): Tensor => binary('sub', a, b, core.sub);

/** a · b. */
export const mul = (a: Operand, b: Operand): Tensor => binary('mul', a, b, core.mul);

/** a / b, for floats. */
export const div = (a: Operand, b: Operand): Tensor => binary('div', a, b, divideFloats);

/** a / b, rounded down. An integer divided by 0 gives 0. */
export const floorDiv = (a: Operand, b: Operand): Tensor => binary('floorDiv', a, b, core.floorDiv);

/** a to the power of b. */
export const pow = (a: Operand, b: Operand): Tensor => binary('pow', a, b, core.pow);

/** The larger of each pair, or NaN if either is. */
export const maximum = (a: Operand, b: Operand): Tensor => binary('maximum', a, b, core.maximum);

/** The smaller of each pair, or NaN if either is. */
export const minimum = (a: Operand, b: Operand): Tensor => binary('minimum', a, b, core.minimum);

/** Whether a = b, as bool. */
export const equal = (a: Operand, b: Operand): Tensor => binary('equal', a, b, core.equal);

/** Whether a ≠ b, as bool. */
export const notEqual = (a: Operand, b: Operand): Tensor => binary('notEqual', a, b, core.notEqual);

/** Whether a < b, as bool. */
export const less = (a: Operand, b: Operand): Tensor => binary('less', a, b, core.less);

/** Whether a ≤ b, as bool. */
export const lessEqual = (a: Operand, b: Operand): Tensor => binary('lessEqual', a, b, core.lessEqual);

/** Whether a > b, as bool. */
export const greater = (a: Operand, b: Operand): Tensor => binary('greater', a, b, core.greater);

/** Whether a ≥ b, as bool. */
export const greaterEqual = (a: Operand, b: Operand): Tensor => binary('greaterEqual', a, b, core.greaterEqual);

/** −x. */
export const neg = (x: Tensor): Tensor => recordOn('neg', x, core.neg);

/** The absolute value. */
export const abs = (x: Tensor): Tensor => recordOn('abs', x, core.abs);

/** x · x. */
export const square = (x: Tensor): Tensor => recordOn('square', x, core.square);

/** The square root. */
export const sqrt = (x: Tensor): Tensor => recordOn('sqrt', x, core.sqrt);

/** 1 / √x. */
export const rsqrt = (x: Tensor): Tensor => recordOn('rsqrt', x, core.rsqrt);

/** e to the power of x. */
export const exp = (x: Tensor): Tensor => recordOn('exp', x, core.exp);

/** The natural logarithm. */
export const log = (x: Tensor): Tensor => recordOn('log', x, core.log);

/** Keeps each element within `low` and `high`. */
export const clamp = (x: Tensor, low: Operand, high: Operand): Tensor =>
  record('clamp', [x, low, high], (from) => {
    const [, floor, ceiling] = from.operands(x, low, high);
    return core.clamp(from.tensor(x), floor, ceiling);
  });

/** Takes each element from `whenTrue` or from `whenFalse`, as the bool tensor `condition` says. */
export const where = (condition: Tensor, whenTrue: Operand, whenFalse: Operand): Tensor =>
  record('where', [condition, whenTrue, whenFalse], (from) => {
    const [yes, no] = from.operands(whenTrue, whenFalse);
    return core.where(from.tensor(condition), yes, no);
  });

/** Converts the elements. Floats become integers by truncating and saturating, and anything but 0 is true. */
export const cast = (x: Tensor, dtype: DType): Tensor =>
  recordOn('cast', x, (value) => core.cast(value, checkDtype('cast', dtype)));
