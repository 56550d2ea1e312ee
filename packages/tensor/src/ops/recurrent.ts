import * as core from '@sinter/core';
import { checkOptions, invalid, kindOf, type Shape, sameShape, show, type Value } from '@sinter/core';
import { checkFlag, checkFloat, ifGiven } from '../arguments.js';
import { autocastDtype } from '../autocast.js';
import { type Recording, recordMany } from '../record.js';
import { isTaping } from '../tapes.js';
import type { Tensor } from '../tensor.js';
import { indicesOf } from './indexing.js';

/** One direction of one layer, with PyTorch's shapes and its order of gates: an LSTM has 4, and a GRU 3. */
export interface RecurrentWeights {
  /** [gates · units, inputs]. */
  readonly weightIh: Tensor;
  /** [gates · units, units]. */
  readonly weightHh: Tensor;
  /** [gates · units]. */
  readonly biasIh?: Tensor;
  /** [gates · units]. */
  readonly biasHh?: Tensor;
}

/** The options of `gru`. */
export interface GruOptions {
  /** The input and the output are [batch, time, features], and not [time, batch, features]. */
  readonly batchFirst?: boolean;
  /** Each layer has a second set of weights, which reads the sequence from its end. The outputs lie side by side. */
  readonly bidirectional?: boolean;
  /** Each sequence's length. Beyond it the output is zeros, and the states stay as they are. */
  readonly lengths?: Tensor | readonly number[];
  /** The first hidden states, [layers · directions, batch, units]. Zeros by default. */
  readonly hidden?: Tensor;
}

/** The options of `lstm`. */
export interface LstmOptions extends GruOptions {
  /** The first cell states, with the shape of the hidden ones. Zeros by default. */
  readonly cell?: Tensor;
}

type Cell = 'lstm' | 'gru';
type CellWeights = Pick<core.RecurrentLayer, 'kernel' | 'recurrentKernel' | 'bias' | 'biasBeforeReset'>;

const swapFirstAxes = (x: Value): Value => core.transpose(x, [1, 0, 2]);
const sumOf = (a: Value | undefined, b: Value | undefined): Value | undefined => (a && b ? core.add(a, b) : (a ?? b));

/** Turns PyTorch's weights into core's, where a GRU's update gate comes before its reset gate. */
function cellWeightsOf(
  cell: Cell,
  units: number,
  [ih, hh, biasIh, biasHh]: readonly (Value | undefined)[],
): CellWeights {
  const gatesOf = (x: Value): readonly Value[] => core.differentiable.split(x, 0, [units, units, units]);
  const reordered = (x: Value): Value => {
    if (cell === 'lstm') return x;
    const [reset, update, candidate] = gatesOf(x);
    return core.concat([update, reset, candidate], 0);
  };
  const [kernel, recurrentKernel] = [ih, hh].map((matrix) => core.transpose(reordered(matrix as Value), [1, 0]));
  if (cell === 'lstm') return { kernel, recurrentKernel, bias: sumOf(biasIh, biasHh) };
  const zeros = core.full([units], 0, kernel.dtype);
  const [reset, update, biasBeforeReset] = biasHh ? gatesOf(biasHh) : [zeros, zeros, zeros];
  const bias = sumOf(biasIh && reordered(biasIh), biasHh && core.concat([update, reset, zeros], 0));
  return { kernel, recurrentKernel, bias, biasBeforeReset };
}

/** bool[batch, time]: which steps lie within each sequence. */
function maskOf(cell: Cell, lengths: Value, [batch, time]: Shape): Value {
  if (!sameShape(lengths.shape, [batch])) invalid(cell, `the lengths must be [${batch}], not ${show(lengths.shape)}`);
  const mask = core.less(core.cast(core.iota(time), lengths.dtype), core.expandDims(lengths, 1));
  return core.check(mask, core.allWithin(lengths, time + 1), `${cell}: a length is not from 0 to ${time}`);
}

/** Gives the output, then each kind of last state. It computes in at least float32, because errors add up over time. */
function unroll(cell: Cell, from: Recording, x: Tensor, weights: readonly RecurrentWeights[], options: LstmOptions) {
  const directions = checkFlag(cell, 'bidirectional', options.bidirectional) ? 2 : 1;
  if (!Array.isArray(weights) || weights.length === 0 || weights.length % directions !== 0) {
    const found = Array.isArray(weights) ? weights.length : kindOf(weights);
    invalid(cell, `it takes an array with ${directions} set(s) of weights for each layer, not ${found}`);
  }
  const input = checkFloat(cell, from.tensor(x));
  const batchFirst = checkFlag(cell, 'batchFirst', options.batchFirst);
  if (input.rank !== 3 || input.size === 0) {
    invalid(cell, `it takes [${batchFirst ? 'batch, time' : 'time, batch'}, features], not ${show(input.shape)}`);
  }
  const arranged = (y: Value): Value => (batchFirst ? y : swapFirstAxes(y));
  let sequence = arranged(core.widen(input));
  const { dtype, shape } = sequence;
  const operand = (name: string, given: Tensor, wanted: Shape): Value => {
    const value = core.widen(from.tensor(given));
    if (value.dtype === dtype && sameShape(value.shape, wanted)) return value;
    return invalid(cell, `${name} must be ${input.dtype}${show(wanted)}, not ${given.dtype}${show(given.shape)}`);
  };
  for (const set of weights) checkOptions(cell, set, ['weightIh', 'weightHh', 'biasIh', 'biasHh']);
  const units = from.tensor(weights[0].weightHh).shape.at(-1) ?? 0;
  const width = (cell === 'lstm' ? 4 : 3) * units;
  const stateShape = [weights.length, shape[0], units];
  const initial = (cell === 'lstm' ? (['hidden', 'cell'] as const) : (['hidden'] as const)).map((name) =>
    ifGiven(options[name], (given) => operand(name, given, stateShape)),
  );
  const mask = ifGiven(options.lengths, (given) => maskOf(cell, indicesOf(cell, from, given), shape));

  const finals: (readonly Value[])[] = [];
  const run = (index: number): Value => {
    const { weightIh, weightHh, biasIh, biasHh } = weights[index];
    const given = [
      operand(`weights[${index}].weightIh`, weightIh, [width, sequence.shape[2]]),
      operand(`weights[${index}].weightHh`, weightHh, [width, units]),
      ifGiven(biasIh, (bias) => operand(`weights[${index}].biasIh`, bias, [width])),
      ifGiven(biasHh, (bias) => operand(`weights[${index}].biasHh`, bias, [width])),
    ];
    const states = initial.map((all) =>
      all ? core.squeeze(core.narrow(all, 0, index, 1), [0]) : core.full([shape[0], units], 0, dtype),
    );
    const backwards = index % directions === 1;
    const layer = {
      cell,
      activation: 'tanh',
      gateActivation: 'sigmoid',
      backwards,
      x: sequence,
      mask,
      states,
    } as const;
    const result = core.differentiable.recurrent({ ...layer, ...cellWeightsOf(cell, units, given) }, isTaping());
    finals.push(result.states);
    return backwards ? core.reverse(result.sequence, [1]) : result.sequence;
  };
  for (let first = 0; first < weights.length; first += directions) {
    sequence = core.concat(directions === 1 ? [run(first)] : [run(first), run(first + 1)], 2);
  }
  const output = arranged(mask ? core.where(core.expandDims(mask, 2), sequence, 0) : sequence);
  const lasts = initial.map((_, kind) =>
    core.stack(
      finals.map((states) => states[kind]),
      0,
    ),
  );
  return [output, ...lasts].map((y) => (autocastDtype() ? y : core.cast(y, input.dtype)));
}

/**
 * PyTorch's LSTM over [time, batch, features]. `weights` has a set for each layer, or if it is bidirectional two:
 * forward, then reverse. It gives the last layer's hidden state at each step, and the last states of every set.
 */
export function lstm(
  x: Tensor,
  weights: readonly RecurrentWeights[],
  options: LstmOptions = {},
): { output: Tensor; hidden: Tensor; cell: Tensor } {
  checkOptions('lstm', options, ['batchFirst', 'bidirectional', 'lengths', 'hidden', 'cell']);
  const [output, hidden, cell] = recordMany('lstm', [x], (from) => unroll('lstm', from, x, weights, options));
  return { output, hidden, cell };
}

/** As `lstm`, for PyTorch's GRU, whose reset gate comes after the recurrent matmul and its bias. */
export function gru(
  x: Tensor,
  weights: readonly RecurrentWeights[],
  options: GruOptions = {},
): { output: Tensor; hidden: Tensor } {
  checkOptions('gru', options, ['batchFirst', 'bidirectional', 'lengths', 'hidden']);
  const [output, hidden] = recordMany('gru', [x], (from) => unroll('gru', from, x, weights, options));
  return { output, hidden };
}
