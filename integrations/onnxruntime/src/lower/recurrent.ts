import {
  abs,
  add,
  allWithin,
  axesUpTo,
  type CellActivation,
  check,
  concat,
  type Dims,
  dequantize,
  dim,
  div,
  elu,
  equalDims,
  expandDims,
  full,
  greater,
  hardSigmoid,
  invalid,
  iota,
  leakyRelu,
  less,
  mul,
  narrow,
  type RecurrentLayer,
  type RecurrentResult,
  type RecurrentVariant,
  recurrent,
  recurrentVariant,
  relu,
  reshape,
  reverse,
  type Squash,
  show,
  sigmoid,
  softplus,
  squeeze,
  stack,
  tanh,
  transpose,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, NodeAttributes, Rule, Rules } from './node.js';
import { quantizeDynamically } from './quantization.js';

interface Activation {
  /** Its name in core's cells, if they have it. */
  readonly plain?: CellActivation;
  /** The defaults of the parameters that it takes. */
  readonly alpha?: number;
  readonly beta?: number;
  apply(z: Value, alpha: number, beta: number): Value;
}

const ACTIVATIONS = new Map<string, Activation>([
  ['relu', { plain: 'relu', apply: relu }],
  ['tanh', { plain: 'tanh', apply: tanh }],
  ['sigmoid', { plain: 'sigmoid', apply: sigmoid }],
  ['softplus', { plain: 'softplus', apply: softplus }],
  ['softsign', { plain: 'softsign', apply: (z) => div(z, add(abs(z), 1)) }],
  ['affine', { alpha: 1, beta: 0, apply: (z, alpha, beta) => add(mul(z, alpha), beta) }],
  ['leakyrelu', { alpha: 0.01, apply: leakyRelu }],
  ['thresholdedrelu', { alpha: 1, apply: (z, alpha) => where(greater(z, alpha), z, 0) }],
  ['scaledtanh', { alpha: 1, beta: 1, apply: (z, alpha, beta) => mul(tanh(mul(z, beta)), alpha) }],
  ['hardsigmoid', { alpha: 0.2, beta: 0.5, apply: hardSigmoid }],
  ['elu', { alpha: 1, apply: elu }],
]);

interface Kind {
  readonly cell: RecurrentLayer['cell'];
  /** For each of core's gates, its place among ONNX's. */
  readonly gates: readonly number[];
  readonly activations: readonly string[];
}

/** For each direction, whether it reads the sequence backwards. */
const DIRECTIONS = new Map([
  ['forward', [false]],
  ['reverse', [true]],
  ['bidirectional', [false, true]],
]);

const directionsOf = (node: NodeAttributes): boolean[] => DIRECTIONS.get(node.text('direction', 'forward')) ?? [];

const activationNames = (node: NodeAttributes, kind: Kind): string[] =>
  (node.texts('activations') ?? directionsOf(node).flatMap(() => kind.activations)).map((name) => name.toLowerCase());

/** Each activation takes, in order, the alphas and betas that it needs. */
function activationsOf(node: LoweredNode, kind: Kind, direction: number): { plain?: CellActivation; squash: Squash }[] {
  const [alphas, betas] = ['activation_alpha', 'activation_beta'].map((name) => [...(node.numbers(name) ?? [])]);
  const all = activationNames(node, kind).map((name) => {
    const { plain, apply, ...defaults } = ACTIVATIONS.get(name) as Activation;
    const alpha = defaults.alpha === undefined ? 0 : (alphas.shift() ?? defaults.alpha);
    const beta = defaults.beta === undefined ? 0 : (betas.shift() ?? defaults.beta);
    return { plain, squash: (z: Value) => apply(z, alpha, beta) };
  });
  return all.slice(direction * kind.activations.length, (direction + 1) * kind.activations.length);
}

/** The node's inputs, batch first, once their shapes are checked. Weights and states have an axis of directions. */
function operandsOf(node: LoweredNode, { cell, gates }: Kind) {
  const [input, kernels, recurrentKernels] = node.inputs;
  if (input.rank !== 3 || recurrentKernels.rank !== 3) invalid(cell, 'X, W and R must have three axes');
  const isBatchFirst = node.flag('layout');
  const x = isBatchFirst ? input : transpose(input, [1, 0, 2]);
  const [batch, , features] = x.dims;
  const [directions, units] = [directionsOf(node).length, node.number('hidden_size', recurrentKernels.shape[2])];
  const width = gates.length * units;
  const checked = (index: number, name: string, shape: Dims): Value | undefined => {
    const value = node.optional(index);
    if (value && !equalDims(value.dims, shape))
      invalid(cell, `${name} must be ${show(shape)}, not ${show(value.dims)}`);
    return value;
  };
  checked(1, 'W', [directions, width, features]);
  checked(2, 'R', [directions, width, units]);
  const states = (cell === 'lstm' ? ['initial_h', 'initial_c'] : ['initial_h']).map((name, i) => {
    const state = checked(5 + i, name, isBatchFirst ? [batch, directions, units] : [directions, batch, units]);
    if (!state) return full([directions, batch, units], 0, x.dtype);
    return isBatchFirst ? transpose(state, [1, 0, 2]) : state;
  });
  const biases = checked(3, 'B', [directions, 2 * width]);
  const lengths = checked(4, 'sequence_lens', [batch]);
  const peepholes = checked(7, 'P', [directions, 3 * units]);
  return { x, kernels, recurrentKernels, biases, lengths, states, peepholes, units };
}

type Operands = ReturnType<typeof operandsOf>;

function oneDirection(
  node: LoweredNode,
  kind: Kind,
  operands: Operands,
  direction: number,
  mask?: Value,
): RecurrentResult {
  const { x, units, biases, peepholes } = operands;
  const own = (value: Value): Value => squeeze(narrow(value, 0, direction, 1), [0]);
  const block = (value: Value, index: number): Value => narrow(value, 0, index * units, units);
  const blocksOf = (value: Value, first = 0): Value[] => kind.gates.map((gate) => block(own(value), first + gate));
  const kernelOf = (weights: Value): Value => transpose(concat(blocksOf(weights), 0), [1, 0]);
  const states = operands.states.map(own);
  if (x.dims.slice(0, 2).some(dim.isZero)) return { sequence: full(x.dims.with(2, units), 0, x.dtype), states };

  const resetsLate = node.flag('linear_before_reset');
  const zeros = kind.gates.map(() => full([units], 0, x.dtype));
  const recurrentBias = biases ? blocksOf(biases, kind.gates.length) : zeros;
  const summed =
    biases && blocksOf(biases).map((part, i) => (resetsLate && i === 2 ? part : add(part, recurrentBias[i])));
  const backwards = directionsOf(node)[direction];
  const layer = {
    cell: kind.cell,
    backwards,
    x,
    kernel: kernelOf(operands.kernels),
    recurrentKernel: kernelOf(operands.recurrentKernels),
    bias: summed && concat(summed, 0),
    states,
    mask,
  };
  const extras: Partial<RecurrentVariant> = {
    clip: node.number('clip'),
    peepholes: peepholes && [0, 2, 1].map((gate) => block(own(peepholes), gate)),
    coupled: node.flag('input_forget') || undefined,
    biasBeforeReset: resetsLate ? recurrentBias[2] : undefined,
  };
  const activations = activationsOf(node, kind, direction);
  const plain = activations.map((activation) => activation.plain);
  const [gateActivation, activation] = [plain[0], plain.at(-1)];
  const isUsual =
    Object.values(extras).every((extra) => extra === undefined) && plain.slice(1).every((name) => name === activation);
  const result =
    isUsual && gateActivation && activation
      ? recurrent({ ...layer, gateActivation, activation })
      : recurrentVariant({ ...layer, ...extras, activations: activations.map(({ squash }) => squash) });
  return backwards ? { ...result, sequence: reverse(result.sequence, [1]) } : result;
}

function lowerLayer(node: LoweredNode, kind: Kind): Value[] {
  const operands = operandsOf(node, kind);
  const { lengths, x } = operands;
  const time = x.shape[1];
  const mask = lengths && less(iota(time), expandDims(lengths, 1));
  const results = axesUpTo(directionsOf(node).length).map((i) => oneDirection(node, kind, operands, i, mask));
  const joined = (part: (result: RecurrentResult) => Value): Value => stack(results.map(part), 0);
  let outputs = [
    joined(({ sequence }) => sequence),
    ...operands.states.map((_, i) => joined(({ states }) => states[i])),
  ];
  if (lengths && mask) {
    // Past its end a sequence gives zeros, and one of no steps has zeros for its states too.
    const kept = [expandDims(mask, 2), expandDims(greater(lengths, 0), 1)];
    const message = `${kind.cell}: sequence_lens must be from 0 to ${time}`;
    outputs = outputs.map((y, i) => check(where(kept[Math.min(i, 1)], y, 0), allWithin(lengths, time + 1), message));
  }
  const [sequence, ...states] = outputs;
  if (!node.flag('layout')) return [transpose(sequence, [2, 0, 1, 3]), ...states];
  return [transpose(sequence, [1, 2, 0, 3]), ...states.map((state) => transpose(state, [1, 0, 2]))];
}

const layer = (kind: Kind): Rule => ({
  since: 7,
  pins: 'the number of time steps and of units; a standard float32 LSTM pins its batch too',
  refuse(node) {
    const count = directionsOf(node).length * kind.activations.length;
    if (count === 0) return `its direction is '${node.text('direction', '')}'`;
    const names = activationNames(node, kind);
    const fits = names.length >= count && names.every((name) => ACTIVATIONS.has(name));
    return !fits && `its activations are '${names.join(', ')}'`;
  },
  lower: (node) => lowerLayer(node, kind),
});

const LSTM: Kind = { cell: 'lstm', gates: [0, 2, 3, 1], activations: ['Sigmoid', 'Tanh', 'Tanh'] };

/** A quantised LSTM's weights, [directions, inputs, gates], as a float one's. Their scale and zero point are from `index` on. */
function floatWeights(node: LoweredNode, data: Value, index: number): Value {
  if (data.rank !== 3) invalid('lstm', 'X, W and R must have three axes');
  const [directions, , width] = data.dims;
  const [scale, zero] = node.inputs.slice(index, index + 2).map((given) => {
    if (!equalDims(given.dims, given.rank === 1 ? [directions] : [directions, width]))
      invalid(
        'lstm',
        `a scale or zero point must be ${show([directions])} or ${show([directions, width])}, not ${show(given.dims)}`,
      );
    return reshape(given, [directions, 1, given.dims[1] ?? 1]);
  });
  return transpose(dequantize({ data, zero }, scale), [0, 2, 1]);
}

/** The input is rounded to 8 bits, as on the CPU provider. The hidden state is not, so that cuDNN can run the layer. */
function quantizedLstm(node: LoweredNode): Value[] {
  const [x, kernels, recurrentKernels] = node.inputs;
  const [data, scale, zero] = quantizeDynamically(x);
  const floats = [
    dequantize({ data, zero }, scale),
    floatWeights(node, kernels, 8),
    floatWeights(node, recurrentKernels, 10),
  ];
  return lowerLayer(node.withInputs([...floats, ...node.inputs.slice(3, 8)]), LSTM);
}

export const RECURRENT: Rules = {
  LSTM: layer(LSTM),
  'com.microsoft.DynamicQuantizeLSTM': { ...layer(LSTM), since: 1, lower: quantizedLstm },
  GRU: layer({ cell: 'gru', gates: [0, 1, 2], activations: ['Sigmoid', 'Tanh'] }),
  RNN: layer({ cell: 'simple', gates: [0], activations: ['Tanh'] }),
};
