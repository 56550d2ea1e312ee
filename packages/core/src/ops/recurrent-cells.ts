import { abs, add, and, div, less, lessEqual, mul, sigmoid, sub, tanh, where } from '../primitives/elementwise.js';
import { full, iota } from '../primitives/sources.js';
import { concat } from '../primitives/views.js';
import type { Value } from '../value.js';
import { elu, hardSigmoid, relu, softplus } from './activations.js';
import { greater, square } from './arithmetic.js';
import { narrow, tile } from './layout.js';
import { matmul } from './matmul.js';

interface Activation {
  apply(z: Value): Value;
  /** The derivative at `z`, where the activation is `y`. */
  slope(z: Value, y: Value): Value;
}

const ACTIVATIONS = {
  linear: { apply: (z) => z, slope: (z) => full(z.dims, 1, z.dtype) },
  relu: { apply: relu, slope: (_, y) => where(greater(y, 0), 1, y) },
  elu: { apply: (z) => elu(z), slope: (z, y) => where(less(z, 0), add(y, 1), 1) },
  tanh: { apply: tanh, slope: (_, y) => sub(1, square(y)) },
  sigmoid: { apply: sigmoid, slope: (_, y) => mul(y, sub(1, y)) },
  softplus: { apply: softplus, slope: sigmoid },
  softsign: { apply: (z) => div(z, add(abs(z), 1)), slope: (_, y) => square(sub(1, abs(y))) },
  hardSigmoid: {
    apply: (z) => hardSigmoid(z, 0.2, 0.5),
    slope(z) {
      const line = add(mul(z, 0.2), 0.5);
      return where(and(lessEqual(0, line), lessEqual(line, 1)), full([], 0.2, z.dtype), 0);
    },
  },
} satisfies Record<string, Activation>;

export type CellActivation = keyof typeof ACTIVATIONS;

export const isCellActivation = (name: string): name is CellActivation => Object.hasOwn(ACTIVATIONS, name);

/** What every time step of a layer shares. */
export interface CellSetup {
  readonly activation: CellActivation;
  readonly gateActivation: CellActivation;
  /** [units, gates · units]. */
  readonly recurrentKernel: Value;
  /** [batch, units]. It multiplies the hidden state on its way into each step. */
  readonly stateDropout?: Value;
  /** [units]. With it, a GRU's reset gate comes after the recurrent matmul and this bias, as in PyTorch. */
  readonly biasBeforeReset?: Value;
}

export interface CellGradients {
  readonly dStates: readonly Value[];
  /** For each block of the recurrent matmul. */
  readonly dGates: readonly Value[];
  /** For the projected input, where that is not the blocks of `dGates` side by side. */
  readonly dProjected?: Value;
}

export interface CellStep {
  readonly states: readonly Value[];
  /** What multiplied the recurrent kernel: one operand for each block of its columns. */
  readonly operands: readonly Value[];
  /** From the new states' gradients to those of the old states, and of each block of the gates' inputs. */
  back(dStates: readonly Value[]): CellGradients;
}

export interface Cell {
  readonly gates: number;
  readonly states: number;
  /** `back` takes and gives each state's gradient as this many copies, side by side. */
  readonly copies: number;
  /** `projected` is the step's input times the kernel, plus the bias. */
  step(setup: CellSetup, projected: Value, states: readonly Value[]): CellStep;
}

interface Gate {
  readonly y: Value;
  slope(): Value;
}

function gate(name: CellActivation, z: Value): Gate {
  const { apply, slope }: Activation = ACTIVATIONS[name];
  const y = apply(z);
  return { y, slope: () => slope(z, y) };
}

const dropped = (h: Value, mask: Value | undefined): Value => (mask ? mul(h, mask) : h);
const timesTransposed = (dz: Value, kernel: Value): Value => matmul(dz, kernel, { transposeB: true });

/**
 * The gates are input, forget, candidate and output. A kernel's results all have one size, so the backward step works
 * on four copies of each state's gradient: then it and the gates' gradient come from one kernel.
 */
const lstm: Cell = {
  gates: 4,
  states: 2,
  copies: 4,
  step({ activation, gateActivation, recurrentKernel, stateDropout }, projected, [hidden, carry]) {
    const units = hidden.shape[1];
    const operand = dropped(hidden, stateDropout);
    const recurrent = matmul(operand, recurrentKernel);
    const [input, forget, candidate, output] = [0, 1, 2, 3].map((index) => {
      const z = add(narrow(projected, 1, index * units, units), narrow(recurrent, 1, index * units, units));
      return gate(index === 2 ? activation : gateActivation, z);
    });
    const nextCarry = add(mul(forget.y, carry), mul(input.y, candidate.y));
    const squashed = gate(activation, nextCarry);
    const wide = (value: Value): Value => tile(value, [1, 4]);
    return {
      states: [mul(output.y, squashed.y), nextCarry],
      operands: [operand],
      back([dHidden, dLaterCarry]) {
        const dCarry = add(dLaterCarry, mul(dHidden, wide(mul(output.y, squashed.slope()))));
        const factors = [
          mul(candidate.y, input.slope()),
          mul(carry, forget.slope()),
          mul(input.y, candidate.slope()),
          mul(squashed.y, output.slope()),
        ];
        const dz = mul(concat(factors, 1), where(less(iota(4 * units), 3 * units), dCarry, dHidden));
        const dOperand = wide(timesTransposed(dz, recurrentKernel));
        const dStates = [dropped(dOperand, stateDropout && wide(stateDropout)), mul(dCarry, wide(forget.y))];
        return { dStates, dGates: [dz] };
      },
    };
  },
};

/** The gates are update, reset and candidate. The reset gate comes before the recurrent matmul, unlike cuDNN's. */
const gru: Cell = {
  gates: 3,
  states: 1,
  copies: 1,
  step({ activation, gateActivation, recurrentKernel, stateDropout }, projected, [state]) {
    const units = state.shape[1];
    const block = (value: Value, index: number): Value => narrow(value, 1, index * units, units);
    const [gateKernel, candidateKernel] = [narrow(recurrentKernel, 1, 0, 2 * units), block(recurrentKernel, 2)];
    const hidden = dropped(state, stateDropout);
    const recurrent = matmul(hidden, gateKernel);
    const [update, reset] = [0, 1].map((i) => gate(gateActivation, add(block(projected, i), block(recurrent, i))));
    const remembered = mul(reset.y, hidden);
    const candidate = gate(activation, add(block(projected, 2), matmul(remembered, candidateKernel)));
    return {
      states: [add(mul(update.y, hidden), mul(sub(1, update.y), candidate.y))],
      operands: [hidden, remembered],
      back([dNext]) {
        const dCandidate = mul(mul(dNext, sub(1, update.y)), candidate.slope());
        const dRemembered = timesTransposed(dCandidate, candidateKernel);
        const dUpdate = mul(mul(dNext, sub(hidden, candidate.y)), update.slope());
        const dz = concat([dUpdate, mul(mul(dRemembered, hidden), reset.slope())], 1);
        const direct = add(mul(dNext, update.y), mul(dRemembered, reset.y));
        const dHidden = add(direct, timesTransposed(dz, gateKernel));
        return { dStates: [dropped(dHidden, stateDropout)], dGates: [dz, dCandidate] };
      },
    };
  },
};

/** The gates are update, reset and candidate. Like the LSTM's, its backward step works on copies side by side. */
const gruResetAfter: Cell = {
  gates: 3,
  states: 1,
  copies: 3,
  step({ activation, gateActivation, recurrentKernel, stateDropout, biasBeforeReset }, projected, [state]) {
    const units = state.shape[1];
    const block = (value: Value, index: number): Value => narrow(value, 1, index * units, units);
    const hidden = dropped(state, stateDropout);
    const recurrent = matmul(hidden, recurrentKernel);
    const [update, reset] = [0, 1].map((i) => gate(gateActivation, add(block(projected, i), block(recurrent, i))));
    const remembered = add(block(recurrent, 2), biasBeforeReset as Value);
    const candidate = gate(activation, add(block(projected, 2), mul(reset.y, remembered)));
    const wide = (value: Value): Value => tile(value, [1, 3]);
    return {
      states: [add(mul(update.y, hidden), mul(sub(1, update.y), candidate.y))],
      operands: [hidden],
      back([dNext]) {
        const throughCandidate = mul(sub(1, update.y), candidate.slope());
        const gates = [
          mul(sub(hidden, candidate.y), update.slope()),
          mul(mul(throughCandidate, remembered), reset.slope()),
        ];
        const dz = mul(concat([...gates, mul(throughCandidate, reset.y)], 1), dNext);
        const dHidden = add(mul(dNext, wide(update.y)), wide(timesTransposed(dz, recurrentKernel)));
        return {
          dStates: [dropped(dHidden, stateDropout && wide(stateDropout))],
          dGates: [dz],
          dProjected: mul(concat([...gates, throughCandidate], 1), dNext),
        };
      },
    };
  },
};

const simple: Cell = {
  gates: 1,
  states: 1,
  copies: 1,
  step({ activation, recurrentKernel, stateDropout }, projected, [hidden]) {
    const operand = dropped(hidden, stateDropout);
    const output = gate(activation, add(projected, matmul(operand, recurrentKernel)));
    return {
      states: [output.y],
      operands: [operand],
      back([dNext]) {
        const dz = mul(dNext, output.slope());
        return { dStates: [dropped(timesTransposed(dz, recurrentKernel), stateDropout)], dGates: [dz] };
      },
    };
  },
};

export const CELLS = { lstm, gru, simple };

export const cellOf = (layer: CellSetup & { readonly cell: keyof typeof CELLS }): Cell =>
  layer.cell === 'gru' && layer.biasBeforeReset ? gruResetAfter : CELLS[layer.cell];
