import { greater, square } from '../ops/arithmetic.js';
import { sumToShape } from '../ops/batch-statistics.js';
import {
  add,
  and,
  cast,
  cos,
  cosh,
  div,
  type ElementwiseName,
  equal,
  exp,
  less,
  lessEqual,
  log,
  mul,
  neg,
  pow,
  rsqrt,
  sin,
  sinh,
  sub,
  trunc,
  where,
} from '../primitives/elementwise.js';
import { sameShape } from '../shape.js';
import type { Value } from '../value.js';
import type { Rules } from './rule.js';

/** The gradient for one operand, in the shape of the result `y`. */
type Partial = (dy: Value, operands: readonly Value[], y: Value) => Value;

/** For steps, and for functions that neither take nor give floats. */
const FLAT: readonly Partial[] = [];

const same: Partial = (dy) => dy;
const oneMinusSquare = (x: Value): Value => mul(sub(1, x), add(x, 1));
const squaredLength = (a: Value, b: Value): Value => add(square(a), square(b));

/** Equal operands share the gradient. */
const unlessBeaten = (dy: Value, a: Value, b: Value, beaten: Value): Value =>
  where(beaten, 0, where(equal(a, b), mul(dy, 0.5), dy));

const PARTIALS: Readonly<Record<ElementwiseName, readonly (Partial | undefined)[]>> = {
  exp: [(dy, _, y) => mul(dy, y)],
  expm1: [(dy, [x]) => mul(dy, exp(x))],
  log: [(dy, [x]) => div(dy, x)],
  log1p: [(dy, [x]) => div(dy, add(x, 1))],
  sqrt: [(dy, _, y) => div(dy, mul(y, 2))],
  rsqrt: [(dy, [x], y) => mul(mul(dy, -0.5), div(y, x))],
  sin: [(dy, [x]) => mul(dy, cos(x))],
  cos: [(dy, [x]) => neg(mul(dy, sin(x)))],
  tan: [(dy, _, y) => mul(dy, add(square(y), 1))],
  asin: [(dy, [x]) => mul(dy, rsqrt(oneMinusSquare(x)))],
  acos: [(dy, [x]) => neg(mul(dy, rsqrt(oneMinusSquare(x))))],
  atan: [(dy, [x]) => div(dy, add(square(x), 1))],
  sinh: [(dy, [x]) => mul(dy, cosh(x))],
  cosh: [(dy, [x]) => mul(dy, sinh(x))],
  tanh: [(dy, _, y) => mul(dy, oneMinusSquare(y))],
  asinh: [(dy, _, y) => div(dy, cosh(y))],
  acosh: [(dy, _, y) => div(dy, sinh(y))],
  atanh: [(dy, [x]) => div(dy, oneMinusSquare(x))],
  erf: [(dy, [x]) => mul(dy, mul(exp(neg(square(x))), 2 / Math.sqrt(Math.PI)))],
  sigmoid: [(dy, _, y) => mul(dy, mul(y, sub(1, y)))],
  neg: [(dy) => neg(dy)],
  abs: [(dy, [x]) => where(less(x, 0), neg(dy), where(equal(x, 0), 0, dy))],
  add: [same, same],
  sub: [same, (dy) => neg(dy)],
  mul: [(dy, [, b]) => mul(dy, b), (dy, [a]) => mul(dy, a)],
  div: [(dy, [, b]) => div(dy, b), (dy, [, b], y) => neg(mul(dy, div(y, b)))],
  rem: [same, (dy, [a, b]) => neg(mul(dy, trunc(div(a, b))))],
  pow: [
    (dy, [a, b]) => where(equal(b, 0), 0, mul(dy, mul(b, pow(a, sub(b, 1))))),
    (dy, [a, b], y) => where(and(equal(a, 0), lessEqual(0, b)), 0, mul(dy, mul(y, log(a)))),
  ],
  atan2: [
    (dy, [a, b]) => mul(dy, div(b, squaredLength(a, b))),
    (dy, [a, b]) => neg(mul(dy, div(a, squaredLength(a, b)))),
  ],
  maximum: [(dy, [a, b]) => unlessBeaten(dy, a, b, less(a, b)), (dy, [a, b]) => unlessBeaten(dy, a, b, less(b, a))],
  minimum: [
    (dy, [a, b]) => unlessBeaten(dy, a, b, greater(a, b)),
    (dy, [a, b]) => unlessBeaten(dy, a, b, greater(b, a)),
  ],
  where: [undefined, (dy, [condition]) => where(condition, dy, 0), (dy, [condition]) => where(condition, 0, dy)],
  floor: FLAT,
  ceil: FLAT,
  round: FLAT,
  trunc: FLAT,
  equal: FLAT,
  notEqual: FLAT,
  less: FLAT,
  lessEqual: FLAT,
  not: FLAT,
  and: FLAT,
  or: FLAT,
  xor: FLAT,
  shiftLeft: FLAT,
  shiftRight: FLAT,
  toE4m3: FLAT,
  toE5m2: FLAT,
  fromE4m3: FLAT,
  fromE5m2: FLAT,
};

export const ELEMENTWISE_RULES: Rules<'elementwise' | 'cast'> = {
  elementwise(dy, { op, inputs, y }, index) {
    const gradient = PARTIALS[op.name][index]?.(dy, inputs, y);
    const { shape } = inputs[index];
    return !gradient || sameShape(gradient.shape, shape) ? gradient : sumToShape(gradient, shape);
  },
  cast: (dy, { inputs }) => cast(dy, inputs[0].dtype),
};
