import { invalid } from '../errors.js';
import { add, where } from '../primitives/elementwise.js';
import { full, result } from '../primitives/sources.js';
import { concat, reshape, transpose } from '../primitives/views.js';
import { equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { narrow, split, tile } from './layout.js';
import { matmul } from './matmul.js';
import { CELLS, type CellGradients, type CellSetup, type CellStep, cellOf } from './recurrent-cells.js';
import { sum } from './statistics.js';
import {
  inSpans,
  inStepOrder,
  overTimeSteps,
  type RecurrentResult,
  resultOfSteps,
  type Sequence,
  swapBatchAndTime,
  type Unrolled,
} from './time-steps.js';

export { type CellActivation, isCellActivation } from './recurrent-cells.js';
export type { RecurrentResult } from './time-steps.js';

/** One direction of one recurrent layer, with its input. */
export interface RecurrentLayer extends CellSetup, Sequence {
  readonly cell: keyof typeof CELLS;
  /** Each is [batch, units]: the hidden state, then an LSTM's carry. By default they are zeros. */
  readonly states?: readonly Value[];
}

/** The gradients of a `RecurrentResult`. A part that has none is left out. */
export interface RecurrentResultGradients {
  readonly sequence?: Value;
  readonly states: readonly (Value | undefined)[];
}

export interface RecurrentGradients {
  readonly x: Value;
  readonly kernel: Value;
  readonly recurrentKernel: Value;
  readonly bias: Value;
  readonly biasBeforeReset?: Value;
  readonly states: readonly Value[];
}

function checkLayer(layer: RecurrentLayer): void {
  const { cell, x, states, recurrentKernel } = layer;
  if (x.rank !== 3 || x.isEmpty) invalid(cell, `it takes [batch, time, features], not ${show(x.dims)}`);
  const [batch, time, features] = x.dims;
  const [units] = recurrentKernel.shape;
  const width = CELLS[cell].gates * units;
  const expect = (name: string, value: Value | undefined, shape: Dims): void => {
    if (!value || equalDims(value.dims, shape)) return;
    invalid(cell, `the ${name} must be ${show(shape)}, not ${show(value.dims)} (input ${show(x.dims)})`);
  };
  expect('kernel', layer.kernel, [features, width]);
  expect('recurrent kernel', recurrentKernel, [units, width]);
  expect('bias', layer.bias, [width]);
  expect('bias before the reset gate', layer.biasBeforeReset, [units]);
  expect('mask', layer.mask, [batch, time]);
  expect("state's dropout mask", layer.stateDropout, [batch, units]);
  if (states && states.length !== CELLS[cell].states) {
    invalid(cell, `it takes ${CELLS[cell].states} initial states, not ${states.length}`);
  }
  for (const state of states ?? []) expect('initial state', state, [batch, units]);
}

function unroll(layer: RecurrentLayer): Unrolled<CellStep> {
  checkLayer(layer);
  const cell = cellOf(layer);
  const zeros = full([layer.x.dims[0], layer.recurrentKernel.shape[0]], 0, layer.x.dtype);
  const initial = layer.states ?? new Array<Value>(cell.states).fill(zeros);
  return overTimeSteps(layer, initial, (projected, states) => cell.step(layer, projected, states));
}

/** Whether the layer has the equations of the `lstm` primitive, which are cuDNN's. */
const isStandardLstm = ({ cell, activation, gateActivation, mask, stateDropout, x }: RecurrentLayer): boolean =>
  cell === 'lstm' &&
  activation === 'tanh' &&
  gateActivation === 'sigmoid' &&
  !mask &&
  !stateDropout &&
  x.dtype === 'float32';

/**
 * The `lstm` primitive takes the input [time, batch, features], the weights as one vector, the hidden state and the
 * carry. It gives [time + 1, batch, units]: each step's hidden state, then the last carry.
 */
function fusedLstm(layer: RecurrentLayer): RecurrentResult {
  checkLayer(layer);
  const [[batch, time], [units]] = [layer.x.shape, layer.recurrentKernel.shape];
  const matrices = [layer.kernel, layer.recurrentKernel].map((matrix) => reshape(transpose(matrix, [1, 0]), [-1]));
  const weights = concat([...matrices, layer.bias ?? full([4 * units], 0, 'float32')], 0);
  const states = layer.states ?? [0, 1].map(() => full([batch, units], 0, 'float32'));
  const inputs = [swapBatchAndTime(inStepOrder(layer.x, layer)), weights, ...states].map((input) =>
    reshape(input, input.dims.map(dim.pin)),
  );
  const rows = result({ kind: 'lstm', math: 'auto' }, inputs, [time + 1, batch, units], 'float32');
  return {
    sequence: swapBatchAndTime(narrow(rows, 0, 0, time)),
    states: [time - 1, time].map((row) => reshape(narrow(rows, 0, row, 1), [batch, units])),
  };
}

export function decomposeLstm({ inputs: [x, weights, ...states], shape: [, batch, units] }: Value): Value {
  const width = 4 * units;
  const [first, second, bias] = split(weights, 0, [width * x.shape[2], width * units, width]);
  const [kernel, recurrentKernel] = [first, second].map((matrix) => transpose(reshape(matrix, [width, -1]), [1, 0]));
  const standard = { cell: 'lstm', activation: 'tanh', gateActivation: 'sigmoid', backwards: false } as const;
  const { steps } = unroll({ ...standard, x: swapBatchAndTime(x), kernel, recurrentKernel, bias, states });
  const rows = [...steps.map((step) => step.states[0]), steps[steps.length - 1].states[1]];
  return reshape(concat(rows, 0), [-1, batch, units]);
}

/**
 * Runs an LSTM, a GRU or a simple recurrent layer over a sequence. Say if it will be `differentiated`: the gradients
 * then share its steps, which a fused primitive would hide.
 */
export function recurrent(layer: RecurrentLayer, differentiated = false): RecurrentResult {
  return !differentiated && isStandardLstm(layer) ? fusedLstm(layer) : resultOfSteps(unroll(layer));
}

/**
 * Backpropagation through time. It describes the forward pass again, which the compiler merges with the first. Each
 * weight's gradient is a single matmul over all steps.
 */
export function recurrentGradients(layer: RecurrentLayer, dy: RecurrentResultGradients): RecurrentGradients {
  const { rows, steps } = unroll(layer);
  const [batch, time, features] = layer.x.shape;
  const [units] = layer.recurrentKernel.shape;
  const copied = (value: Value): Value => tile(value, [1, cellOf(layer).copies]);
  const zeros = full([batch, units], 0, layer.x.dtype);
  const dSequence = dy.sequence && reshape(swapBatchAndTime(dy.sequence), [time * batch, units]);

  let dStates: readonly Value[] = steps[0].states.map((_, i) => copied(dy.states[i] ?? zeros));
  const results = new Array<CellGradients>(time);
  for (let t = time - 1; t >= 0; t--) {
    const { back, active } = steps[t];
    const dOutput = dSequence && copied(narrow(dSequence, 0, t * batch, batch));
    const dNext = dOutput ? dStates.with(0, add(dStates[0], dOutput)) : dStates;
    const result = back(active ? dNext.map((d) => where(active, d, 0)) : dNext);
    dStates = active ? result.dStates.map((d, i) => where(active, d, dNext[i])) : result.dStates;
    results[t] = result;
  }

  const overTime = (blocksOfSteps: readonly (readonly Value[])[]): Value[] =>
    blocksOfSteps[0].map((_, block) => {
      const parts = blocksOfSteps.map((blocks) => blocks[block]);
      return concat(parts, 0);
    });
  const dBlocks = overTime(results.map((result) => result.dGates));
  const operands = overTime(steps.map((step) => step.operands));
  const dRecurrent = operands.map((operand, block) => matmul(operand, dBlocks[block], { transposeA: true }));
  const apart = results.flatMap((result) => result.dProjected ?? []);
  const dProjected = apart.length > 0 ? concat(apart, 0) : concat(dBlocks, 1);
  const dRows = inSpans(dProjected, time, batch, (span) => matmul(span, layer.kernel, { transposeB: true }));
  return {
    x: inStepOrder(swapBatchAndTime(reshape(dRows, [time, batch, features])), layer),
    kernel: matmul(rows, dProjected, { transposeA: true }),
    recurrentKernel: concat(dRecurrent, 1),
    bias: sum(dProjected, [0]),
    biasBeforeReset: layer.biasBeforeReset && sum(narrow(dBlocks[0], 1, 2 * units, units), [0]),
    states: dStates.map((d) => narrow(d, 1, 0, units)),
  };
}
