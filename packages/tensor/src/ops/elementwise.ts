import * as core from '@sinter/core';
import { type DType, invalid, type Value } from '@sinter/core';
import { checkDtype, checkFloat, isScalar } from '../arguments.js';
import { type Operand, record, recordOn } from '../record.js';
import { handleOf, Tensor } from '../tensor.js';

const binary = (op: string, a: Operand, b: Operand, build: (a: Value, b: Value) => Value): Tensor =>
  record(op, [a, b], (from) => {
    const [left, right] = from.operands(a, b);
    return build(left, right);
  });

/** A number beside a 16-bit tensor stays float32, so that it is neither rounded twice nor too large for the dtype. */
function arithmetic(op: string, a: Operand, b: Operand, build: (a: Value, b: Value) => Value): Tensor {
  const tensor = isScalar(a) ? b : isScalar(b) ? a : undefined;
  if (!(tensor instanceof Tensor) || !core.isHalf(tensor.dtype)) return binary(op, a, b, build);
  return record(op, [tensor], (from) => {
    const [left, right] = [a, b].map((x) => (isScalar(x) ? from.number(x, 'float32') : core.widen(from.tensor(x))));
    return core.cast(build(left, right), tensor.dtype);
  });
}

const signOf = (x: Value): Value =>
  core.isFloat(x.dtype) || core.isSigned(x.dtype)
    ? core.where(core.equal(x, 0), 0, core.sign(x))
    : core.cast(core.cast(x, 'bool'), x.dtype);

const logical = (op: string, x: Value): Value =>
  x.dtype === 'bool' ? x : invalid(op, `it takes bool, not ${x.dtype}; compare or cast first`);

/** Whole numbers are divided as float32, so a number beside them may be any that float32 holds. */
function divide(a: Operand, b: Operand): Tensor {
  const tensors = [a, b].filter((x) => x instanceof Tensor);
  if (tensors.some(({ dtype }) => core.isFloat(dtype))) return arithmetic('div', a, b, core.div);
  return record('div', tensors, (from) => {
    const [left, right] = [a, b].map((x) =>
      isScalar(x) ? from.number(x, 'float32') : core.cast(from.tensor(x), 'float32'),
    );
    return core.div(left, right);
  });
}

/** a + b. As in every op of two operands, they are promoted to one dtype, and their shapes broadcast as in NumPy. */
export const add = (a: Operand, b: Operand): Tensor => arithmetic('add', a, b, core.add);

/** a − b. */
export const sub = (a: Operand, b: Operand): Tensor => arithmetic('sub', a, b, core.sub);

/** a · b. */
export const mul = (a: Operand, b: Operand): Tensor => arithmetic('mul', a, b, core.mul);

/** a / b. Integers and bools give float32. */
export const div = (a: Operand, b: Operand): Tensor => divide(a, b);

/** a / b, rounded down. An integer divided by 0 gives 0. */
export const floorDiv = (a: Operand, b: Operand): Tensor => binary('floorDiv', a, b, core.floorDiv);

/** What is left of a after `floorDiv`. It has the sign of b. */
export const remainder = (a: Operand, b: Operand): Tensor => binary('remainder', a, b, core.mod);

/** The angle of the point (x, y), from −π to π. */
export const atan2 = (y: Operand, x: Operand): Tensor => binary('atan2', y, x, core.atan2);

/** a to the power of b. */
export const pow = (a: Operand, b: Operand): Tensor => arithmetic('pow', a, b, core.pow);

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

/** Whether both of two bools are true. */
export const logicalAnd = (a: Tensor, b: Tensor): Tensor =>
  binary('logicalAnd', a, b, (left, right) => core.and(logical('logicalAnd', left), right));

/** Whether either of two bools is true. */
export const logicalOr = (a: Tensor, b: Tensor): Tensor =>
  binary('logicalOr', a, b, (left, right) => core.or(logical('logicalOr', left), right));

/** Whether a bool is false. */
export const logicalNot = (x: Tensor): Tensor =>
  recordOn('logicalNot', x, (value) => core.not(logical('logicalNot', value)));

/** Whether each element is NaN, as bool. */
export const isNan = (x: Tensor): Tensor => recordOn('isNan', x, core.isNotANumber);

/** Whether each element is neither infinite nor NaN, as bool. */
// biome-ignore lint/suspicious/noShadowRestrictedNames: it is reached through the namespace
export const isFinite = (x: Tensor): Tensor =>
  recordOn('isFinite', x, (value) =>
    core.isFloat(value.dtype) ? core.less(core.abs(value), Infinity) : core.equal(value, value),
  );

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

/** eˣ − 1, accurate near 0. */
export const expm1 = (x: Tensor): Tensor => recordOn('expm1', x, core.expm1);

/** log(1 + x), accurate near 0. */
export const log1p = (x: Tensor): Tensor => recordOn('log1p', x, core.log1p);

/** 1 / x, for floats. */
export const reciprocal = (x: Tensor): Tensor =>
  recordOn('reciprocal', x, (value) => core.reciprocal(checkFloat('reciprocal', value)));

/** The sine. */
export const sin = (x: Tensor): Tensor => recordOn('sin', x, core.sin);

/** The cosine. */
export const cos = (x: Tensor): Tensor => recordOn('cos', x, core.cos);

/** The tangent. */
export const tan = (x: Tensor): Tensor => recordOn('tan', x, core.tan);

/** The inverse sine. */
export const asin = (x: Tensor): Tensor => recordOn('asin', x, core.asin);

/** The inverse cosine. */
export const acos = (x: Tensor): Tensor => recordOn('acos', x, core.acos);

/** The inverse tangent. */
export const atan = (x: Tensor): Tensor => recordOn('atan', x, core.atan);

/** The hyperbolic sine. */
export const sinh = (x: Tensor): Tensor => recordOn('sinh', x, core.sinh);

/** The hyperbolic cosine. */
export const cosh = (x: Tensor): Tensor => recordOn('cosh', x, core.cosh);

/** The error function. */
export const erf = (x: Tensor): Tensor => recordOn('erf', x, core.erf);

/** Rounds floats down. */
export const floor = (x: Tensor): Tensor => recordOn('floor', x, core.floor);

/** Rounds floats up. */
export const ceil = (x: Tensor): Tensor => recordOn('ceil', x, core.ceil);

/** Rounds floats to the nearest whole number, and halves to the even one. */
export const round = (x: Tensor): Tensor => recordOn('round', x, core.round);

/** Rounds floats towards zero. */
export const trunc = (x: Tensor): Tensor => recordOn('trunc', x, core.trunc);

/** −1, 0 or 1. NaN stays NaN. */
export const sign = (x: Tensor): Tensor => recordOn('sign', x, signOf);

/** Keeps each element within `low` and `high`. */
export const clamp = (x: Tensor, low: Operand, high: Operand): Tensor =>
  record('clamp', [x, low, high], (from) => {
    handleOf('clamp', x);
    const [value, least, most] = from.operands(x, low, high);
    return core.differentiable.clamp(value, least, most);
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
