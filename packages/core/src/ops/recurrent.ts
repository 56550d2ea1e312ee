import { invalid } from '../errors.js';
import { add, where } from '../primitives/elementwise.js';
import { full, result } from '../primitives/sources.js';
import { concat, reshape, transpose } from '../primitives/views.js';
import { type Shape, sameShape, show } from '../shape.js';
import type { Value } from '../value.js';
import { narrow, reverse, split, tile } from './layout.js';
import { matmul } from './matmul.js';
import { CELLS, type CellSetup, type CellStep } from './recurrent-cells.js';
import { sum } from './statistics.js';

export { type CellActivation, isCellActivation } from './recurrent-cells.js';

/** One direction of one recurrent layer, with its input. */
export interface RecurrentLayer extends CellSetup {
  readonly cell: keyof typeof CELLS;
  /** Reads the input from its end. The output sequence stays in the order in which the steps ran. */
  readonly backwards: boolean;
  /** [batch, time, features]. */
  readonly x: Value;
  /** [features, gates · units]. */
  readonly kernel: Value;
  readonly bias?: Value;
  /** Each is [batch, units]: the hidden state, then an LSTM's carry. By default they are zeros. */
  readonly states?: readonly Value[];
  /** bool[batch, time]. A step where it is false leaves the states as they are. */
  readonly mask?: Value;
}

export interface RecurrentResult {
  /** [batch, time, units]: the hidden state after each step. */
  readonly sequence: Value;
  readonly states: readonly Value[];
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
  readonly states: readonly Value[];
}

interface Unrolled {
  /** [time · batch, features], in the order of the steps. */
  readonly rows: Value;
  readonly steps: readonly (CellStep & { readonly active?: Value })[];
}

function checkLayer(layer: RecurrentLayer): void {
  const { cell, x, states, recurrentKernel } = layer;
  if (x.rank !== 3 || x.size === 0) invalid(cell, `it takes [batch, time, features], not ${show(x.shape)}`);
  const [batch, time, features] = x.shape;
  const [units] = recurrentKernel.shape;
  const width = CELLS[cell].gates * units;
  const expect = (name: string, value: Value | undefined, shape: Shape): void => {
    if (!value || sameShape(value.shape, shape)) return;
    invalid(cell, `the ${name} must be ${show(shape)}, not ${show(value.shape)} (input ${show(x.shape)})`);
  };
  expect('kernel', layer.kernel, [features, width]);
  expect('recurrent kernel', recurrentKernel, [units, width]);
  expect('bias', layer.bias, [width]);
  expect('mask', layer.mask, [batch, time]);
  expect("state's dropout mask", layer.stateDropout, [batch, units]);
  if (states && states.length !== CELLS[cell].states) {
    invalid(cell, `it takes ${CELLS[cell].states} initial states, not ${states.length}`);
  }
  for (const state of states ?? []) expect('initial state', state, [batch, units]);
}

const swapBatchAndTime = (x: Value): Value => transpose(x, [1, 0, 2]);
const inStepOrder = (x: Value, { backwards }: RecurrentLayer): Value => (backwards ? reverse(x, [1]) : x);

/** One product takes in the whole input, which leaves each step only its recurrent product and its cell. */
function unroll(layer: RecurrentLayer): Unrolled {
  checkLayer(layer);
  const { x, kernel, bias } = layer;
  const cell = CELLS[layer.cell];
  const [batch, time, features] = x.shape;
  const rows = reshape(swapBatchAndTime(inStepOrder(x, layer)), [time * batch, features]);
  const projected = bias ? add(matmul(rows, kernel), bias) : matmul(rows, kernel);
  const mask = layer.mask && inStepOrder(layer.mask, layer);
  const zeros = full([batch, layer.recurrentKernel.shape[0]], 0, x.dtype);
  let states = layer.states ?? new Array<Value>(cell.states).fill(zeros);
  const steps = Array.from({ length: time }, (_, t) => {
    const before = states;
    const step = cell.step(layer, narrow(projected, 0, t * batch, batch), before);
    const active = mask && narrow(mask, 1, t, 1);
    states = active ? step.states.map((state, i) => where(active, state, before[i])) : step.states;
    return { ...step, states, active };
  });
  return { rows, steps };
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
  const inputs = [swapBatchAndTime(inStepOrder(layer.x, layer)), weights, ...states];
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
  if (!differentiated && isStandardLstm(layer)) return fusedLstm(layer);
  const { steps } = unroll(layer);
  const [batch, time] = layer.x.shape;
  const hidden = steps.map(({ states }) => states[0]);
  return {
    sequence: swapBatchAndTime(reshape(concat(hidden, 0), [time, batch, -1])),
    states: steps[time - 1].states,
  };
}

/**
 * Backpropagation through time. It describes the forward pass again, which the compiler merges with the first. Each
 * weight's gradient is a single product over all steps.
 */
export function recurrentGradients(layer: RecurrentLayer, dy: RecurrentResultGradients): RecurrentGradients {
  const { rows, steps } = unroll(layer);
  const [batch, time, features] = layer.x.shape;
  const [units] = layer.recurrentKernel.shape;
  const copied = (value: Value): Value => tile(value, [1, CELLS[layer.cell].copies]);
  const zeros = full([batch, units], 0, layer.x.dtype);
  const dSequence = dy.sequence && reshape(swapBatchAndTime(dy.sequence), [time * batch, units]);

  let dStates: readonly Value[] = steps[0].states.map((_, i) => copied(dy.states[i] ?? zeros));
  const dGates = new Array<readonly Value[]>(time);
  for (let t = time - 1; t >= 0; t--) {
    const { back, active } = steps[t];
    const dOutput = dSequence && copied(narrow(dSequence, 0, t * batch, batch));
    const dNext = dOutput ? dStates.with(0, add(dStates[0], dOutput)) : dStates;
    const result = back(active ? dNext.map((d) => where(active, d, 0)) : dNext);
    dStates = active ? result.dStates.map((d, i) => where(active, d, dNext[i])) : result.dStates;
    dGates[t] = result.dGates;
  }

  const overTime = (blocksOfSteps: readonly (readonly Value[])[]): Value[] =>
    blocksOfSteps[0].map((_, block) => {
      const parts = blocksOfSteps.map((blocks) => blocks[block]);
      return concat(parts, 0);
    });
  const dBlocks = overTime(dGates);
  const operands = overTime(steps.map((step) => step.operands));
  const dRecurrent = operands.map((operand, block) => matmul(operand, dBlocks[block], { transposeA: true }));
  const dProjected = concat(dBlocks, 1);
  const dRows = matmul(dProjected, layer.kernel, { transposeB: true });
  return {
    x: inStepOrder(swapBatchAndTime(reshape(dRows, [time, batch, features])), layer),
    kernel: matmul(rows, dProjected, { transposeA: true }),
    recurrentKernel: concat(dRecurrent, 1),
    bias: sum(dProjected, [0]),
    states: dStates.map((d) => narrow(d, 1, 0, units)),
  };
}
