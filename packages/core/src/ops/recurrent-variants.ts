// Inference for the recurrent cells that `recurrent` does not describe, and has no gradients for.

import { add, mul, sub } from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import { clamp } from './arithmetic.js';
import { narrow } from './layout.js';
import { matmul } from './matmul.js';
import type { RecurrentLayer } from './recurrent.js';
import { overTimeSteps, type RecurrentResult, resultOfSteps, type Sequence } from './time-steps.js';

export type Squash = (z: Value) => Value;

/** The gates are in the order that `recurrent` has them. */
export interface RecurrentVariant extends Sequence, Pick<RecurrentLayer, 'cell' | 'recurrentKernel'> {
  readonly states: readonly Value[];
  /** For the gates, for the candidate, and for an LSTM's carry on its way out. A simple cell has only the first. */
  readonly activations: readonly Squash[];
  /** Bounds the input of each gate and of the candidate. */
  readonly clip?: number;
  /** LSTM: [units] each. The carry's weight in the input, forget and output gates. */
  readonly peepholes?: readonly Value[];
  /** LSTM: the forget gate is 1 − the input gate. */
  readonly coupled?: boolean;
  /** GRU: the reset gate comes after the recurrent matmul and this bias of [units], as in cuDNN and PyTorch. */
  readonly biasBeforeReset?: Value;
}

type Step = (layer: RecurrentVariant, projected: Value, states: readonly Value[]) => Value[];

const squashesOf = ({ activations, clip }: RecurrentVariant): readonly Squash[] =>
  clip === undefined ? activations : activations.map((squash) => (z) => squash(clamp(z, -clip, clip)));

const block = (x: Value, index: number, units: number): Value => narrow(x, 1, index * units, units);

const lstm: Step = (layer, projected, [hidden, carry]) => {
  const units = hidden.shape[1];
  const [gate, candidate] = squashesOf(layer);
  const recurrent = matmul(hidden, layer.recurrentKernel);
  const z = (index: number): Value => add(block(projected, index, units), block(recurrent, index, units));
  const peeping = (index: number, peephole: number, seen: Value): Value =>
    gate(layer.peepholes ? add(z(index), mul(layer.peepholes[peephole], seen)) : z(index));
  const input = peeping(0, 0, carry);
  const forget = layer.coupled ? sub(1, input) : peeping(1, 1, carry);
  const nextCarry = add(mul(forget, carry), mul(input, candidate(z(2))));
  return [mul(peeping(3, 2, nextCarry), layer.activations[2](nextCarry)), nextCarry];
};

const gru: Step = (layer, projected, [hidden]) => {
  const { recurrentKernel, biasBeforeReset } = layer;
  const units = hidden.shape[1];
  const [gate, candidate] = squashesOf(layer);
  const recurrent = matmul(hidden, biasBeforeReset ? recurrentKernel : narrow(recurrentKernel, 1, 0, 2 * units));
  const [update, reset] = [0, 1].map((i) => gate(add(block(projected, i, units), block(recurrent, i, units))));
  const remembered = biasBeforeReset
    ? mul(reset, add(block(recurrent, 2, units), biasBeforeReset))
    : matmul(mul(reset, hidden), block(recurrentKernel, 2, units));
  return [add(mul(update, hidden), mul(sub(1, update), candidate(add(block(projected, 2, units), remembered))))];
};

const simple: Step = (layer, projected, [hidden]) => [
  squashesOf(layer)[0](add(projected, matmul(hidden, layer.recurrentKernel))),
];

const STEPS = { lstm, gru, simple };

/** As `recurrent`, with any activations, clipping, peepholes, coupled gates, or the other form of GRU. */
export function recurrentVariant(layer: RecurrentVariant): RecurrentResult {
  const cell = STEPS[layer.cell];
  return resultOfSteps(
    overTimeSteps(layer, layer.states, (projected, states) => ({ states: cell(layer, projected, states) })),
  );
}
