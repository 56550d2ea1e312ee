import {
  cast,
  cos,
  erf,
  exp,
  lessEqual,
  log,
  maximum,
  minimum,
  mul,
  type Operand,
  sqrt,
  sub,
  xor,
} from '../primitives/elementwise.js';
import { random } from '../primitives/sources.js';
import type { Shape } from '../shape.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

/** 0 with the probability `rate`, and otherwise `kept`. `key` is as for `random`. */
export const dropoutMask = (key: Value, shape: Shape, rate: Operand, kept: Operand): Value =>
  mul(cast(lessEqual(rate, random(key, shape)), 'float32'), kept);

/** Standard normal numbers, by the Box-Muller transform. */
export function gaussianNoise(key: Value, shape: Dims): Value {
  const radius = sqrt(mul(log(sub(1, random(key, shape))), -2));
  return mul(radius, cos(mul(random(xor(key, 0x9e3779b9), shape), 2 * Math.PI)));
}

/** The share of normal numbers that lie within two standard deviations: erf(√2). */
const WITHIN_TWO = 0.9544997361036416;

/**
 * Standard normal numbers between −2 and 2. It inverts erf by Newton's method, which nears the root from the side of
 * zero and takes five steps at the ends.
 */
export function truncatedNoise(key: Value, shape: Shape): Value {
  const target = mul(sub(random(key, shape), 0.5), 2 * WITHIN_TWO);
  const slope = Math.sqrt(Math.PI) / 2;
  let x = mul(target, slope);
  for (let step = 0; step < 5; step++) x = sub(x, mul(mul(sub(erf(x), target), exp(mul(x, x))), slope));
  return maximum(minimum(mul(x, Math.SQRT2), 2), -2);
}
