import * as core from '@sinter/core';
import { cast, type Value } from '@sinter/core';
import type { CastAttrs, ClipByValueAttrs, StepAttrs } from '@tensorflow/tfjs-core';
import type { KernelTable, Lowering } from '../kernel.js';
import { asFloat, asNumber, throughFloat, widerOf } from './dtypes.js';

type Unary = (x: Value) => Value;
type Binary = (a: Value, b: Value) => Value;

const floating =
  (compute: Unary): Lowering =>
  ({ x }) =>
    throughFloat(x, compute);

export const numeric =
  (compute: Unary): Lowering =>
  ({ x }) =>
    cast(compute(asNumber(x)), x.dtype);

const rounding =
  (compute: Unary): Lowering =>
  ({ x }) =>
    x.dtype === 'float32' ? compute(x) : x;

const predicate =
  (compute: Unary): Lowering =>
  ({ x }) =>
    compute(asFloat(x));

/** Most ops give a kernel operands of one dtype, but gradients and `runKernel` need not. */
const matched =
  (compute: Binary): Lowering =>
  ({ a, b }) => {
    const dtype = widerOf(a.dtype, b.dtype);
    return compute(cast(a, dtype), cast(b, dtype));
  };

const arithmetic = (compute: Binary): Lowering => matched((a, b) => cast(compute(asNumber(a), asNumber(b)), a.dtype));

const logical =
  (compute: Binary): Lowering =>
  ({ a, b }) =>
    compute(cast(a, 'bool'), cast(b, 'bool'));

/** JavaScript's power, which is NaN where C's gives 1: for ±1 to an exponent that is not finite. */
function pow(a: Value, b: Value): Value {
  if (a.dtype !== 'float32') return core.pow(a, b);
  const isDefined = core.or(core.notEqual(core.abs(a), 1), core.less(core.abs(b), Infinity));
  return core.where(isDefined, core.pow(a, b), Number.NaN);
}

/** Where the signs differ, tfjs adds the divisor to the remainder in float64, and takes the remainder again. */
function mod(a: Value, b: Value): Value {
  if (a.dtype !== 'float32') return core.mod(a, b);
  const [rest, divisor] = [core.rem(a, b), cast(b, 'float64')];
  const sum = core.add(cast(rest, 'float64'), divisor);
  // The sum is nearer to zero than the divisor, or is the divisor.
  const wrapped = core.where(core.equal(sum, divisor), core.mul(b, 0), cast(sum, 'float32'));
  return core.where(core.equal(core.less(a, 0), core.less(b, 0)), rest, wrapped);
}

/** The bounds of activations such as relu6 and hardSigmoid. Others may follow a schedule, so they are data. */
const FIXED_BOUNDS = new Set([-Infinity, -1, 0, 1, 6, Infinity]);

export const ARITHMETIC: KernelTable = {
  Acos: floating(core.acos),
  Acosh: floating(core.acosh),
  Asin: floating(core.asin),
  Asinh: floating(core.asinh),
  Atan: floating(core.atan),
  Atanh: floating(core.atanh),
  Cos: floating(core.cos),
  Cosh: floating(core.cosh),
  Erf: floating(core.erf),
  // tfjs's suite wants the exponential of an integer correctly rounded, which a GPU's float32 one is not.
  Exp: ({ x }) => (x.dtype === 'float32' ? core.exp(x) : cast(core.exp(cast(x, 'float64')), 'float32')),
  Expm1: floating(core.expm1),
  Log: floating(core.log),
  Log1p: floating(core.log1p),
  Reciprocal: floating(core.reciprocal),
  Rsqrt: floating(core.rsqrt),
  Sin: floating(core.sin),
  Sinh: floating(core.sinh),
  Sqrt: floating(core.sqrt),
  Tan: floating(core.tan),
  Tanh: floating(core.tanh),

  Ceil: rounding(core.ceil),
  Floor: rounding(core.floor),
  Round: rounding(core.round),

  Abs: numeric(core.abs),
  Neg: numeric(core.neg),
  Square: numeric(core.square),
  // NaN gives 0.
  Sign: numeric((x) => core.where(core.less(x, 0), -1, cast(core.greater(x, 0), x.dtype))),
  Step: ({ x }, { alpha }: StepAttrs) =>
    throughFloat(x, (y) => core.where(core.greater(y, 0), 1, core.where(core.isNotANumber(y), y, alpha))),
  ClipByValue: ({ x }, { clipValueMin, clipValueMax }: ClipByValueAttrs, context) => {
    const [low, high] = [clipValueMin, clipValueMax].map((bound) =>
      FIXED_BOUNDS.has(bound) ? bound : context.scalar(bound, x.dtype),
    );
    return core.clamp(x, low, high);
  },
  Cast: ({ x }, { dtype }: CastAttrs) => cast(x, dtype as core.DType),

  IsFinite: predicate((x) => core.less(core.abs(x), Infinity)),
  IsInf: predicate((x) => core.equal(core.abs(x), Infinity)),
  IsNan: predicate(core.isNotANumber),

  Add: arithmetic(core.add),
  Sub: arithmetic(core.sub),
  Multiply: arithmetic(core.mul),
  RealDiv: arithmetic(core.div),
  // The result is int32 for floats too.
  FloorDiv: matched((a, b) => cast(core.floorDiv(asNumber(a), asNumber(b)), 'int32')),
  Mod: arithmetic(mod),
  Pow: arithmetic(pow),
  Atan2: matched((a, b) => throughFloat(a, (y) => core.atan2(y, asFloat(b)))),
  SquaredDifference: arithmetic((a, b) => core.square(core.sub(a, b))),
  Maximum: matched(core.maximum),
  Minimum: matched(core.minimum),
  BitwiseAnd: matched(core.and),
  AddN: (inputs) => {
    const terms = Object.values(inputs);
    const total = terms.map(asNumber).reduce((a, b) => core.add(a, b));
    return cast(total, terms[0].dtype);
  },

  Equal: matched(core.equal),
  NotEqual: matched(core.notEqual),
  Less: matched(core.less),
  LessEqual: matched(core.lessEqual),
  Greater: matched(core.greater),
  GreaterEqual: matched(core.greaterEqual),

  LogicalAnd: logical(core.and),
  LogicalOr: logical(core.or),
  LogicalNot: ({ x }) => core.not(cast(x, 'bool')),
  Select: ({ condition, t, e }) => {
    const dtype = widerOf(t.dtype, e.dtype);
    // A vector of conditions chooses whole rows.
    const rows = condition.rank === 1 && t.rank > 1;
    const shape = rows ? t.shape.map((_, axis) => (axis === 0 ? condition.size : 1)) : condition.shape;
    return core.where(core.reshape(cast(condition, 'bool'), shape), cast(t, dtype), cast(e, dtype));
  },
};
