// Where an activation has a corner, its gradient there is PyTorch's.

import * as plain from '../ops/activations.js';
import { greater, clamp as plainClamp, square } from '../ops/arithmetic.js';
import { sumToShape } from '../ops/batch-statistics.js';
import { inFullWidth } from '../ops/statistics.js';
import {
  add,
  and,
  cast,
  div,
  erf,
  exp,
  expm1,
  less,
  lessEqual,
  mul,
  neg,
  or,
  sigmoid,
  sub,
  where,
} from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import { unaryWithGradient, withGradient } from './hand-written.js';

/** It reads only its result, so the input need not be stored, and the ReLU can still join the contraction before it. */
export const relu = (x: Value): Value =>
  unaryWithGradient('relu', x, plain.relu, (dy, _, y) => where(lessEqual(y, 0), 0, dy));

export const relu6 = (x: Value): Value =>
  unaryWithGradient('relu6', x, plain.relu6, (dy, _, y) => where(or(lessEqual(y, 0), lessEqual(6, y)), 0, dy));

export const leakyRelu = (x: Value, slope: Value): Value => where(greater(x, 0), x, mul(x, slope));

/** An element that equals a bound keeps its gradient. */
export const clamp = (input: Value, floor: Value, ceiling: Value): Value =>
  withGradient(
    'clamp',
    [input, floor, ceiling],
    ([x, low, high]) => [plainClamp(x, low, high)],
    ([dy], [x, low, high]) => {
      const taken = [
        and(lessEqual(low, x), lessEqual(x, high)),
        and(less(x, low), less(low, high)),
        or(less(high, x), less(high, low)),
      ];
      return [x, low, high].map(({ shape }, i) => sumToShape(where(taken[i], dy as Value, 0), shape));
    },
  )[0];

/**
 * Both directions compute in at least 32 bits. `slope` must share no costly value with `forward`: the compiler would
 * store such a value between the two, which is slower than computing it again.
 */
const smooth =
  (name: string, forward: (x: Value) => Value, slope: (x: Value) => Value) =>
  (input: Value): Value =>
    unaryWithGradient(
      name,
      input,
      (x) => inFullWidth(x, forward),
      (dy, x) => inFullWidth(x, (wide) => mul(cast(dy, wide.dtype), slope(wide))),
    );

export const gelu = smooth('gelu', plain.gelu, (x) => {
  const below = mul(sub(1, erf(mul(x, -Math.SQRT1_2))), 0.5);
  return add(below, mul(x, mul(exp(mul(square(x), -0.5)), 1 / Math.sqrt(2 * Math.PI))));
});

// (1 + tanh(u)) / 2 is sigmoid(2u).
export const geluTanh = smooth('geluTanh', plain.geluTanh, (x) => {
  const [linear, cubic] = [Math.sqrt(8 / Math.PI), 0.044715 * Math.sqrt(8 / Math.PI)];
  const gate = sigmoid(mul(x, add(mul(square(x), cubic), linear)));
  const bend = mul(mul(gate, sub(1, gate)), x);
  return add(gate, add(mul(bend, linear), mul(mul(mul(bend, x), x), 3 * cubic)));
});

export const silu = smooth('silu', plain.silu, (x) => {
  const gate = sigmoid(mul(neg(x), -1));
  return mul(gate, add(mul(x, sub(1, gate)), 1));
});

export const softplus = smooth('softplus', plain.softplus, sigmoid);

export const hardSwish = smooth('hardSwish', plain.hardSwish, (x) =>
  where(lessEqual(x, -3), 0, where(lessEqual(3, x), 1, add(div(x, 3), 0.5))),
);

export const elu = (x: Value, alpha: Value): Value =>
  where(greater(x, 0), x, mul(expm1(where(greater(x, 0), 0, x)), alpha));
