import { abs, add, div, maximum, mul, sqrt, sub } from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import { square } from './arithmetic.js';

/**
 * One optimiser's step for one weight: it gives the new weight, then the new state in the order in which it came. The
 * settings are scalars, so they can change without a new program.
 */
export type UpdateRule<Settings> = (
  weight: Value,
  gradient: Value,
  state: readonly Value[],
  settings: Settings,
) => Value[];

/** The shares of a running average. `fresh` is 1 − `kept`, taken before either is rounded to float32. */
export interface Decay {
  readonly kept: Value;
  readonly fresh: Value;
}

const blend = (average: Value, value: Value, { kept, fresh }: Decay): Value =>
  add(mul(average, kept), mul(value, fresh));

export const sgdUpdate: UpdateRule<{ rate: Value }> = (weight, gradient, _, { rate }) => [
  sub(weight, mul(gradient, rate)),
];

/** The state is the velocity. */
export const momentumUpdate: UpdateRule<{ rate: Value; momentum: Value; nesterov: boolean }> = (
  weight,
  gradient,
  [velocity],
  { rate, momentum, nesterov },
) => {
  const next = add(mul(velocity, momentum), gradient);
  return [sub(weight, mul(nesterov ? add(gradient, mul(next, momentum)) : next, rate)), next];
};

/** The state is the sum of the squared gradients. */
export const adagradUpdate: UpdateRule<{ rate: Value; epsilon: Value }> = (
  weight,
  gradient,
  [squares],
  { rate, epsilon },
) => {
  const next = add(squares, square(gradient));
  return [sub(weight, mul(div(gradient, sqrt(add(next, epsilon))), rate)), next];
};

/** The state is the mean squares of the gradients and of the steps. A step is scaled by both as they were before it. */
export const adadeltaUpdate: UpdateRule<{ rate: Value; decay: Decay; epsilon: Value }> = (
  weight,
  gradient,
  [gradients, steps],
  { rate, decay, epsilon },
) => {
  const step = mul(div(sqrt(add(steps, epsilon)), sqrt(add(gradients, epsilon))), gradient);
  return [sub(weight, mul(step, rate)), blend(gradients, square(gradient), decay), blend(steps, square(step), decay)];
};

/** The state is the gradients' mean square and the velocity, and for the centred form the gradients' mean too. */
export const rmspropUpdate: UpdateRule<{ rate: Value; decay: Decay; momentum: Value; epsilon: Value }> = (
  weight,
  gradient,
  [squares, velocity, ...means],
  { rate, decay, momentum, epsilon },
) => {
  const nextSquares = blend(squares, square(gradient), decay);
  const nextMeans = means.map((mean) => blend(mean, gradient, decay));
  // The centred form subtracts epsilon, as TensorFlow.js does.
  const spread = means.length > 0 ? sub(nextSquares, add(square(nextMeans[0]), epsilon)) : add(nextSquares, epsilon);
  const step = add(mul(velocity, momentum), div(mul(gradient, rate), sqrt(spread)));
  return [sub(weight, step), nextSquares, step, ...nextMeans];
};

export interface AdamSettings {
  readonly rate: Value;
  readonly first: Decay;
  readonly second: Decay;
  /** Each decay's `kept`, to the power of the step's number. */
  readonly firstPower: Value;
  readonly secondPower: Value;
  readonly epsilon: Value;
}

/** The state is the first and the second moment. */
export const adamUpdate: UpdateRule<AdamSettings> = (weight, gradient, [mean, squares], settings) => {
  const nextMean = blend(mean, gradient, settings.first);
  const nextSquares = blend(squares, square(gradient), settings.second);
  const spread = add(sqrt(div(nextSquares, sub(1, settings.secondPower))), settings.epsilon);
  const step = div(div(nextMean, sub(1, settings.firstPower)), spread);
  return [sub(weight, mul(step, settings.rate)), nextMean, nextSquares];
};

/** The state is the first moment and the decayed largest gradient. */
export const adamaxUpdate: UpdateRule<Omit<AdamSettings, 'secondPower'>> = (
  weight,
  gradient,
  [mean, largest],
  { rate, first, second, firstPower, epsilon },
) => {
  const nextMean = blend(mean, gradient, first);
  const nextLargest = maximum(mul(largest, second.kept), abs(gradient));
  const step = mul(div(rate, sub(1, firstPower)), div(nextMean, add(nextLargest, epsilon)));
  return [sub(weight, step), nextMean, nextLargest];
};
