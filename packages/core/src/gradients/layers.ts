import { split as plainSplit } from '../ops/layout.js';
import { maxPoolGradient } from '../ops/pool-gradients.js';
import { maxPool as plainMaxPool } from '../ops/pooling.js';
import {
  recurrent as plainRecurrent,
  type RecurrentLayer,
  type RecurrentResult,
  recurrentGradients,
} from '../ops/recurrent.js';
import { where } from '../primitives/elementwise.js';
import { full } from '../primitives/sources.js';
import { concat } from '../primitives/views.js';
import type { SlidingOptions } from '../primitives/windows.js';
import type { Shape } from '../shape.js';
import type { Value } from '../value.js';
import { unaryWithGradient, withGradient, withOptionalInputs } from './hand-written.js';
import type { Gradients } from './rule.js';

/** The first of equal elements takes the gradient. */
export const maxPool = (input: Value, window: Shape, sliding: SlidingOptions): Value =>
  unaryWithGradient(
    ['maxPool', window, sliding],
    input,
    (x) => plainMaxPool(x, window, sliding),
    (dy, x) => maxPoolGradient(x, dy, window, sliding),
  );

/** Its gradient is one concatenation, where that of separate slices is a sum of tensors as large as the whole. */
export const split = (input: Value, axis: number, lengths: readonly number[]): readonly Value[] =>
  withGradient(
    ['split', axis, lengths],
    [input],
    ([x]) => plainSplit(x, axis, lengths),
    (dys, _, parts) => {
      const filled = parts.map(({ shape, dtype }, i) => dys[i] ?? full(shape, 0, dtype));
      return [concat(filled, axis)];
    },
  );

/** As the plain `recurrent`, with backpropagation through time as its gradient. */
export function recurrent(layer: Omit<RecurrentLayer, 'stateDropout'>, differentiated: boolean): RecurrentResult {
  const { cell, activation, gateActivation, backwards } = layer;
  const layerOf = (inputs: Gradients): RecurrentLayer => {
    const [x, kernel, recurrentKernel] = inputs as readonly Value[];
    const [bias, biasBeforeReset, mask, ...given] = inputs.slice(3);
    const states = given.length > 0 ? (given as Value[]) : undefined;
    return {
      cell,
      activation,
      gateActivation,
      backwards,
      x,
      kernel,
      recurrentKernel,
      bias,
      biasBeforeReset,
      mask,
      states,
    };
  };
  const [sequence, ...states] = withOptionalInputs(
    [cell, activation, gateActivation, backwards, differentiated],
    [
      layer.x,
      layer.kernel,
      layer.recurrentKernel,
      layer.bias,
      layer.biasBeforeReset,
      layer.mask,
      ...(layer.states ?? []),
    ],
    (inputs) => {
      const result = plainRecurrent(layerOf(inputs), differentiated);
      return [result.sequence, ...result.states];
    },
    ([dSequence, ...dStates], inputs) => {
      const d = recurrentGradients(layerOf(inputs), { sequence: dSequence, states: dStates });
      return [d.x, d.kernel, d.recurrentKernel, d.bias, d.biasBeforeReset, undefined, ...d.states];
    },
  );
  return { sequence, states };
}

/** `x` itself, with no gradient where the bool `passes`, which broadcasts against it, is false. */
export const gradientOnlyWhere = (x: Value, passes: Value): Value =>
  withGradient(
    'gradientOnlyWhere',
    [x, passes],
    ([same]) => [same],
    ([dy], [, condition]) => [where(condition, dy as Value, 0)],
  )[0];
