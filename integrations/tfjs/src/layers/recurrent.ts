import {
  type CellActivation,
  cast,
  isCellActivation,
  type RecurrentLayer,
  recurrent,
  recurrentGradients,
  reshape,
  sameShape,
  show,
} from '@sinter/core';
import { engine, expandDims, fill, mul, type Tensor } from '@tensorflow/tfjs-core';
import type { Inputs } from '../kernel.js';
import { type Activation, type CallOptions, exactClassOf, type Layer, type Weight } from './classes.js';
import type { Helper } from './helper.js';
import { drops, maskOf } from './noise.js';
import { type Operation, runOperation } from './operation.js';

interface Cell {
  readonly units: number;
  readonly activation: Activation;
  readonly recurrentActivation?: Activation;
  readonly kernel: Weight;
  readonly recurrentKernel: Weight;
  readonly bias: Weight | null;
  readonly dropout: number;
  readonly recurrentDropout: number;
  readonly dropoutFunc?: (ones: Tensor, rate: number) => Tensor;
}

interface RnnLayer extends Layer {
  readonly cell: Cell;
  readonly goBackwards: boolean;
  readonly returnSequences: boolean;
  readonly returnState: boolean;
  readonly stateful: boolean;
  readonly states: Tensor[];
  resetStates(states: Tensor[], training?: boolean | null): void;
}

const CELLS = new Map<string | undefined, RecurrentLayer['cell']>([
  ['LSTMCell', 'lstm'],
  ['GRUCell', 'gru'],
  ['SimpleRNNCell', 'simple'],
]);

const activationsOf = ({ activation, recurrentActivation = activation }: Cell): string[] =>
  [activation, recurrentActivation].map((instance) => exactClassOf(instance) ?? instance.constructor.name);

const initialStatesOf = (layer: RnnLayer, { initialState }: CallOptions): Tensor[] | undefined =>
  initialState ?? (layer.stateful ? layer.states : undefined);

function operationOf({ cell, goBackwards, returnSequences }: RnnLayer): Operation {
  const kind = CELLS.get(exactClassOf(cell)) as RecurrentLayer['cell'];
  const [activation, gateActivation] = activationsOf(cell) as CellActivation[];
  const differentiated = engine().isTapeOn();
  const layerOf = ({
    x,
    kernel,
    recurrentKernel,
    bias,
    hidden,
    carry,
    mask,
    stateDropout,
  }: Inputs): RecurrentLayer => ({
    ...{ cell: kind, activation, gateActivation, backwards: goBackwards },
    ...{ x, kernel, recurrentKernel, bias, stateDropout },
    states: hidden && (carry ? [hidden, carry] : [hidden]),
    mask: mask && reshape(cast(mask, 'bool'), x.shape.slice(0, 2)),
  });
  return {
    name: 'SinterRecurrent',
    key: `${kind} ${activation} ${gateActivation} ${goBackwards} ${returnSequences} ${differentiated}`,
    forward(inputs) {
      const { sequence, states } = recurrent(layerOf(inputs), differentiated);
      return returnSequences ? [sequence, ...states] : [...states];
    },
    backward(inputs, dys) {
      const given = returnSequences ? { sequence: dys[0], states: dys.slice(1) } : { states: dys };
      const { states, ...gradients } = recurrentGradients(layerOf(inputs), given);
      return { ...gradients, hidden: states[0], carry: states[1] };
    },
  };
}

/** One mask serves every gate and time step, as in tfjs. */
function dropoutOf(
  { dropoutFunc }: Cell,
  rate: number,
  shape: number[],
  { training }: CallOptions,
): Tensor | undefined {
  if (!training || !drops(rate)) return undefined;
  return dropoutFunc ? dropoutFunc(fill(shape, 1), rate) : maskOf(shape, rate);
}

/** Bidirectional layers come here too, once for each direction. */
export const recurrentLayers: Helper<RnnLayer> = {
  name: 'recurrent',
  classes: ['RNN'],

  declines(layer, x, options) {
    const { cell } = layer;
    const kind = CELLS.get(exactClassOf(cell));
    if (!kind) return `its cell is a ${cell.constructor.name}`;
    const unknown = activationsOf(cell).find((name) => !isCellActivation(name));
    if (unknown !== undefined) return `its cell has the activation ${unknown}`;
    if (x.rank !== 3 || x.shape[2] !== cell.kernel.read().shape[0]) return 'the input does not fit the kernel';
    const { mask } = options;
    if (Array.isArray(mask)) return 'it was given a list of masks';
    if (mask && !(sameShape(mask.shape.slice(0, 2), x.shape.slice(0, 2)) && mask.size * x.shape[2] === x.size)) {
      return `the mask ${show(mask.shape)} is not one flag for each time step`;
    }
    const states = initialStatesOf(layer, options);
    const fits = (state: Tensor): boolean =>
      state?.dtype === 'float32' && sameShape(state.shape, [x.shape[0], cell.units]);
    if (states && (states.length !== (kind === 'lstm' ? 2 : 1) || !states.every(fits))) {
      return 'the initial states do not fit the cell';
    }
    return undefined;
  },

  run(layer, input, options) {
    const { cell } = layer;
    const [batch, , features] = input.shape;
    const inputDropout = dropoutOf(cell, cell.dropout, [batch, features], options);
    const stateDropout = dropoutOf(cell, cell.recurrentDropout, [batch, cell.units], options);
    const [hidden, carry] = initialStatesOf(layer, options) ?? [];
    const variables = {
      x: inputDropout ? mul(input, expandDims(inputDropout, 1)) : input,
      kernel: cell.kernel.read(),
      recurrentKernel: cell.recurrentKernel.read(),
      bias: cell.bias?.read(),
      hidden,
      carry,
    };
    const constants = { mask: options.mask as Tensor | undefined, stateDropout };
    const outputs = runOperation(operationOf(layer), variables, constants);
    const states = layer.returnSequences ? outputs.slice(1) : outputs;
    if (layer.stateful) layer.resetStates(states, options.training);
    return layer.returnState ? [outputs[0], ...states] : outputs[0];
  },
};
