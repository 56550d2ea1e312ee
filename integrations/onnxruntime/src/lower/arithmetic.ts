import * as core from '@sinter/core';
import { accumulatorOf, cast, isFloat, type Value } from '@sinter/core';
import { dtypeOf } from '../element-types.js';
import type { Rule, Rules } from './node.js';

const unary = (apply: (x: Value) => Value): Rule => ({ lower: ({ inputs: [x] }) => apply(x) });

/** Before opset 7, these had a broadcasting rule of their own. */
const binary = (apply: (a: Value, b: Value) => Value): Rule => ({
  since: 7,
  lower: ({ inputs: [a, b] }) => apply(a, b),
});

const variadic = (apply: (a: Value, b: Value) => Value): Rule => ({
  lower: ({ inputs }) => inputs.reduce((a, b) => apply(a, b)),
});

/** The exponent may have any type, and the result has the base's. */
function power(base: Value, exponent: Value): Value {
  if (base.dtype === exponent.dtype) return core.pow(base, exponent);
  const needsDouble = exponent.dtype === 'float64' || (!isFloat(base.dtype) && isFloat(exponent.dtype));
  const dtype = needsDouble ? 'float64' : isFloat(base.dtype) ? accumulatorOf(base.dtype) : 'int64';
  return cast(core.pow(cast(base, dtype), cast(exponent, dtype)), base.dtype);
}

function average(values: readonly Value[]): Value {
  const { dtype } = values[0];
  const total = values.map((value) => cast(value, accumulatorOf(dtype))).reduce((a, b) => core.add(a, b));
  return cast(core.div(total, values.length), dtype);
}

const SHIFTS = new Map([
  ['LEFT', core.shiftLeft],
  ['RIGHT', core.shiftRight],
]);

export const ARITHMETIC: Rules = {
  Abs: unary(core.abs),
  Neg: unary(core.neg),
  Sign: unary(core.sign),
  Reciprocal: unary(core.reciprocal),
  Sqrt: unary(core.sqrt),
  Exp: unary(core.exp),
  Log: unary(core.log),
  Floor: unary(core.floor),
  Ceil: unary(core.ceil),
  Round: unary(core.round),
  Sin: unary(core.sin),
  Cos: unary(core.cos),
  Tan: unary(core.tan),
  Asin: unary(core.asin),
  Acos: unary(core.acos),
  Atan: unary(core.atan),
  Sinh: unary(core.sinh),
  Cosh: unary(core.cosh),
  Tanh: unary(core.tanh),
  Asinh: unary(core.asinh),
  Acosh: unary(core.acosh),
  Atanh: unary(core.atanh),
  Erf: {
    ...unary(core.erf),
    except: 'on integers',
    refuse: (node) => !isFloat(node.dtype) && 'its input holds integers',
  },

  Add: binary(core.add),
  Sub: binary(core.sub),
  Mul: binary(core.mul),
  Div: binary(core.div),
  Pow: binary(power),
  Mod: {
    refuse: (node) => isFloat(node.dtype) && !node.flag('fmod') && 'floats need fmod to be 1',
    lower: (node) => (node.flag('fmod') ? core.rem : core.mod)(node.inputs[0], node.inputs[1]),
  },

  Sum: variadic(core.add),
  Max: variadic(core.maximum),
  Min: variadic(core.minimum),
  Mean: { lower: ({ inputs }) => average(inputs) },

  Equal: binary(core.equal),
  Less: binary(core.less),
  LessOrEqual: binary(core.lessEqual),
  Greater: binary(core.greater),
  GreaterOrEqual: binary(core.greaterEqual),
  IsNaN: unary(core.isNotANumber),
  IsInf: {
    lower(node) {
      const [x] = node.inputs;
      const detects = (attribute: string, infinity: number): Value =>
        node.flag(attribute, true) ? core.equal(x, infinity) : core.full(x.dims, 0, 'bool');
      return core.or(detects('detect_positive', Infinity), detects('detect_negative', -Infinity));
    },
  },
  Not: unary(core.not),
  And: binary(core.and),
  Or: binary(core.or),
  Xor: binary(core.xor),
  Where: { lower: ({ inputs: [condition, a, b] }) => core.where(condition, a, b) },
  BitwiseNot: unary(core.not),
  BitwiseAnd: binary(core.and),
  BitwiseOr: binary(core.or),
  BitwiseXor: binary(core.xor),
  BitShift: {
    refuse: (node) => !SHIFTS.has(node.text('direction', '')) && `its direction is '${node.text('direction', '')}'`,
    lower: (node) => (SHIFTS.get(node.text('direction', '')) as typeof core.shiftLeft)(node.inputs[0], node.inputs[1]),
  },

  BitCast: {
    except: 'to or from floats, or to bool',
    refuse(node) {
      const to = dtypeOf(node.number('to')) as core.DType;
      const wraps = !isFloat(node.dtype) && core.isInteger(to) && core.bytesPer(to) === core.bytesPer(node.dtype);
      return to !== node.dtype && !wraps && `it reads the bits of ${node.dtype} as ${to}`;
    },
    lower: (node) => cast(node.inputs[0], node.outputDtype),
  },
  Cast: { since: 6, lower: (node) => cast(node.inputs[0], node.outputDtype) },
};
