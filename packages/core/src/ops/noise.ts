import { cast, cos, lessEqual, log, mul, type Operand, sqrt, sub, xor } from '../primitives/elementwise.js';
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
