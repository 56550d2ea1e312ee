import { accumulatorOf, type DType, isFloat, isInteger, type Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Op } from '../op.js';
import { broadcastShapes } from '../shape.js';
import type { Dim } from '../symbolic/shape-env.js';
import { Value } from '../value.js';
import { result, scalarOf } from './sources.js';
import { conformed } from './views.js';

const DOMAINS = {
  floats: isFloat,
  integers: isInteger,
  numbers: (dtype: DType) => dtype !== 'bool',
  'integers or bool': (dtype: DType) => !isFloat(dtype),
  float32: (dtype: DType) => dtype === 'float32',
  uint8: (dtype: DType) => dtype === 'uint8',
  anything: () => true,
};

interface Rule {
  readonly takes: keyof typeof DOMAINS;
  /** The result's dtype, if it is not the operands'. */
  readonly gives?: DType;
  /** Costs so little that computing it again beats storing it. */
  readonly cheap?: true;
}

const FLOAT: Rule = { takes: 'floats' };

const RULES = {
  exp: FLOAT,
  expm1: FLOAT,
  log: FLOAT,
  log1p: FLOAT,
  sqrt: FLOAT,
  rsqrt: FLOAT,
  sin: FLOAT,
  cos: FLOAT,
  tan: FLOAT,
  asin: FLOAT,
  acos: FLOAT,
  atan: FLOAT,
  sinh: FLOAT,
  cosh: FLOAT,
  tanh: FLOAT,
  asinh: FLOAT,
  acosh: FLOAT,
  atanh: FLOAT,
  erf: FLOAT,
  sigmoid: FLOAT,
  floor: FLOAT,
  ceil: FLOAT,
  round: FLOAT,
  trunc: FLOAT,
  atan2: FLOAT,
  neg: { takes: 'numbers', cheap: true },
  abs: { takes: 'numbers', cheap: true },
  add: { takes: 'numbers', cheap: true },
  sub: { takes: 'numbers', cheap: true },
  mul: { takes: 'numbers', cheap: true },
  div: { takes: 'numbers' },
  rem: { takes: 'numbers' },
  pow: { takes: 'numbers' },
  maximum: { takes: 'anything', cheap: true },
  minimum: { takes: 'anything', cheap: true },
  equal: { takes: 'anything', gives: 'bool', cheap: true },
  notEqual: { takes: 'anything', gives: 'bool', cheap: true },
  less: { takes: 'anything', gives: 'bool', cheap: true },
  lessEqual: { takes: 'anything', gives: 'bool', cheap: true },
  not: { takes: 'integers or bool', cheap: true },
  and: { takes: 'integers or bool', cheap: true },
  or: { takes: 'integers or bool', cheap: true },
  xor: { takes: 'integers or bool', cheap: true },
  shiftLeft: { takes: 'integers' },
  shiftRight: { takes: 'integers' },
  where: { takes: 'anything', cheap: true },
  toE4m3: { takes: 'float32', gives: 'uint8' },
  toE5m2: { takes: 'float32', gives: 'uint8' },
  fromE4m3: { takes: 'uint8', gives: 'float32', cheap: true },
  fromE5m2: { takes: 'uint8', gives: 'float32', cheap: true },
} as const satisfies Record<string, Rule>;

export type ElementwiseName = keyof typeof RULES;

/** A plain number, or a size, takes the other operand's dtype. */
export type Operand = Value | Scalar | Dim;

export const ELEMENTWISE: Readonly<Record<ElementwiseName, Rule>> = RULES;

// One shared object for each op lets the program cache compare them by identity.
const OPS = Object.fromEntries(Object.keys(RULES).map((name) => [name, { kind: 'elementwise', name }])) as Record<
  ElementwiseName,
  Op
>;
const CAST: Op = { kind: 'cast' };

function alike(name: ElementwiseName, a: Operand, b: Operand): [Value, Value] {
  const dtype = a instanceof Value ? a.dtype : b instanceof Value ? b.dtype : 'float32';
  const [left, right] = [a instanceof Value ? a : scalarOf(a, dtype), b instanceof Value ? b : scalarOf(b, dtype)];
  if (right.dtype !== dtype) invalid(name, `the operands must have one dtype, not ${dtype} and ${right.dtype}`);
  return [left, right];
}

/** Applies an op of the table to operands that broadcast together. */
export function elementwise(name: ElementwiseName, inputs: readonly Value[]): Value {
  const { takes, gives } = ELEMENTWISE[name];
  const { dtype } = inputs[inputs.length - 1];
  if (!DOMAINS[takes](dtype)) invalid(name, `it takes ${takes}, not ${dtype}`);
  let { dims, symbolic } = inputs[0];
  for (let i = 1; i < inputs.length; i++) {
    dims = broadcastShapes(name, dims, inputs[i].dims);
    symbolic ||= inputs[i].symbolic;
  }
  const operands = symbolic ? inputs.map((input) => conformed(input, dims)) : inputs;
  return result(OPS[name], operands, dims, gives ?? dtype);
}

const unary = (name: ElementwiseName) => (x: Value) => elementwise(name, [x]);
const binary = (name: ElementwiseName) => (a: Operand, b: Operand) => elementwise(name, alike(name, a, b));

export const exp = unary('exp');
export const expm1 = unary('expm1');
export const log = unary('log');
export const log1p = unary('log1p');
export const sqrt = unary('sqrt');
export const rsqrt = unary('rsqrt');
export const sin = unary('sin');
export const cos = unary('cos');
export const tan = unary('tan');
export const asin = unary('asin');
export const acos = unary('acos');
export const atan = unary('atan');
export const sinh = unary('sinh');
export const cosh = unary('cosh');
export const tanh = unary('tanh');
export const asinh = unary('asinh');
export const acosh = unary('acosh');
export const atanh = unary('atanh');
export const erf = unary('erf');
export const sigmoid = unary('sigmoid');
export const floor = unary('floor');
export const ceil = unary('ceil');
/** Ties go to the even neighbour. */
export const round = unary('round');
export const trunc = unary('trunc');
export const neg = unary('neg');
export const abs = unary('abs');
/** Logical for bool, bitwise for integers; so are `and`, `or` and `xor`. */
export const not = unary('not');

/** Integer arithmetic wraps around. */
export const add = binary('add');
export const sub = binary('sub');
export const mul = binary('mul');
/** Integers round towards zero, and give 0 when divided by 0. */
export const div = binary('div');
/** Has the sign of the dividend. Integers give 0 when divided by 0. */
export const rem = binary('rem');
/** As C's `pow`. An integer to a negative power is 0, unless it is 1 or −1. */
export const pow = binary('pow');
export const atan2 = binary('atan2');
/** NaN if either operand is; so is `minimum`. */
export const maximum = binary('maximum');
export const minimum = binary('minimum');
export const equal = binary('equal');
export const notEqual = binary('notEqual');
export const less = binary('less');
export const lessEqual = binary('lessEqual');
export const and = binary('and');
export const or = binary('or');
export const xor = binary('xor');
/** A count outside the dtype's width shifts every bit out; so does `shiftRight`. */
export const shiftLeft = binary('shiftLeft');
export const shiftRight = binary('shiftRight');

export function where(condition: Value, whenTrue: Operand, whenFalse: Operand): Value {
  if (condition.dtype !== 'bool') invalid('where', `the condition must be bool, not ${condition.dtype}`);
  return elementwise('where', [condition, ...alike('where', whenTrue, whenFalse)]);
}

/** Floats become integers by truncating and saturating, with NaN as 0. Integers wrap. Anything but 0 is true. */
export const cast = (x: Value, dtype: DType): Value => (x.dtype === dtype ? x : result(CAST, [x], x.dims, dtype));

/** `x` in at least 32 bits, if it holds floats. */
export const widen = (x: Value): Value => cast(x, accumulatorOf(x.dtype));
