import {
  abs,
  add,
  erf,
  exp,
  expm1,
  less,
  log1p,
  maximum,
  mul,
  neg,
  type Operand,
  sigmoid,
  tanh,
  where,
} from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import { clamp, square } from './arithmetic.js';

export const relu = (x: Value): Value => maximum(x, 0);
export const relu6 = (x: Value): Value => clamp(x, 0, 6);
export const leakyRelu = (x: Value, slope: Operand): Value => where(less(x, 0), mul(x, slope), x);
export const elu = (x: Value, alpha: Operand = 1): Value => where(less(x, 0), mul(expm1(x), alpha), x);

/** x · sigmoid(x), also called swish. */
export const silu = (x: Value): Value => mul(x, sigmoid(x));

/** slope · x + offset, kept within 0 and 1. */
export const hardSigmoid = (x: Value, slope: number, offset: number): Value => clamp(add(mul(x, slope), offset), 0, 1);
export const hardSwish = (x: Value): Value => mul(x, hardSigmoid(x, 1 / 6, 0.5));

/** log(1 + eˣ), in a form that cannot overflow. */
export const softplus = (x: Value): Value => add(relu(x), log1p(exp(neg(abs(x)))));

/** The exact GELU. */
export const gelu = (x: Value): Value => mul(mul(x, 0.5), add(erf(mul(x, Math.SQRT1_2)), 1));

/** The tanh approximation of GELU. */
export function geluTanh(x: Value): Value {
  const inner = mul(mul(x, Math.sqrt(2 / Math.PI)), add(mul(square(x), 0.044715), 1));
  return mul(mul(x, 0.5), add(tanh(inner), 1));
}
