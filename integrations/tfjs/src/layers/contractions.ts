import { add, greater, matmul, mul, relu, reshape, sumToShape, type Value, where } from '@sinter/core';
import { type Tensor, transpose } from '@tensorflow/tfjs-core';
import { enginesKey } from '../engines.js';
import type { Inputs, Lowering } from '../kernel.js';
import { CONVOLUTIONS } from '../kernels/convolution.js';
import { type Activation, exactClassOf, type Layer, type Weight } from './classes.js';
import type { Helper } from './helper.js';
import { runOperation } from './operation.js';

interface ContractionLayer extends Layer {
  readonly kernel: Weight;
  readonly bias: Weight | null;
  readonly activation: Activation;
}

interface ConvLayer extends ContractionLayer {
  readonly rank: number;
  readonly strides: number[];
  readonly dilationRate: number[];
  readonly padding: string;
  readonly dataFormat: string;
}

interface Contraction {
  readonly name: string;
  readonly key: string;
  forward(x: Value, kernel: Value): Value;
  backward(x: Value, kernel: Value, dy: Value): { readonly x: Value; readonly kernel: Value };
}

/** The contraction, the bias and a ReLU as one operation. Any other activation is left to the caller. */
function runContraction(contraction: Contraction, layer: ContractionLayer, input: Tensor, rectified: boolean): Tensor {
  const forward = ({ x, kernel, bias }: Inputs): Value[] => {
    const y = bias ? add(contraction.forward(x, kernel), bias) : contraction.forward(x, kernel);
    return [rectified ? relu(y) : y];
  };
  const backward = (inputs: Inputs, dys: readonly (Value | undefined)[]): Record<string, Value | undefined> => {
    const { x, kernel, bias } = inputs;
    // The slope comes from the output, so that the value before the ReLU need not be stored.
    const [y] = forward(inputs);
    const dy = rectified ? mul(dys[0] as Value, where(greater(y, 0), 1, y)) : (dys[0] as Value);
    return { ...contraction.backward(x, kernel, dy), bias: bias && sumToShape(dy, bias.shape) };
  };
  const operation = { name: contraction.name, key: `${contraction.key} ${rectified}`, forward, backward };
  return runOperation(operation, { x: input, kernel: layer.kernel.read(), bias: layer.bias?.read() })[0];
}

const isRectified = ({ activation }: ContractionLayer): boolean => exactClassOf(activation) === 'relu';

const DENSE: Contraction = {
  name: 'SinterDense',
  key: '',
  forward: (x, kernel) => matmul(x, kernel),
  backward(x, kernel, dy) {
    const rows = (value: Value): Value => reshape(value, [-1, value.shape[value.rank - 1]]);
    return { x: matmul(dy, kernel, { transposeB: true }), kernel: matmul(rows(x), rows(dy), { transposeA: true }) };
  },
};

export const dense: Helper<ContractionLayer> = {
  name: 'dense',
  classes: ['Dense'],
  declines: ({ kernel }, x) =>
    x.rank < 2 || x.shape.at(-1) !== kernel.read().shape[0] ? 'the input does not fit the kernel' : undefined,
  run(layer, x, options) {
    layer.invokeCallHook(x, options);
    const rectified = isRectified(layer);
    const y = runContraction(DENSE, layer, x, rectified);
    return rectified ? y : layer.activation.apply(y);
  },
};

/** The kernels' own lowerings serve 2D and 3D alike, and need no context. */
const lower = (kernel: string, inputs: Inputs, attrs: object): Value =>
  (CONVOLUTIONS[kernel] as Lowering<object>)(inputs, attrs, undefined as never) as Value;

function convolutionOf({ rank, strides, dilationRate, padding }: ConvLayer): Contraction {
  // A 1D convolution is a 2D one whose images are one row high.
  const attrs =
    rank === 1
      ? { strides: [1, strides[0]], dilations: [1, dilationRate[0]], pad: padding }
      : { strides, dilations: dilationRate, pad: padding };
  const lifted = (value: Value, axis: number): Value =>
    rank === 1 ? reshape(value, value.shape.toSpliced(axis, 0, 1)) : value;
  return {
    name: 'SinterConvolution',
    key: `${strides} ${dilationRate} ${padding} ${enginesKey()}`,
    forward(x, kernel) {
      const y = lower('Conv2D', { x: lifted(x, 1), filter: lifted(kernel, 0) }, attrs);
      return rank === 1 ? reshape(y, y.shape.toSpliced(1, 1)) : y;
    },
    backward(input, kernel, gradient) {
      const [x, filter, dy] = [lifted(input, 1), lifted(kernel, 0), lifted(gradient, 1)];
      const dx = lower('Conv2DBackpropInput', { dy, filter }, { ...attrs, inputShape: x.shape });
      const dFilter = lower('Conv2DBackpropFilter', { x, dy }, { ...attrs, filterShape: filter.shape });
      return { x: reshape(dx, input.shape), kernel: reshape(dFilter, kernel.shape) };
    },
  };
}

export const convolution: Helper<ConvLayer> = {
  name: 'convolution',
  classes: ['Conv1D', 'Conv2D', 'Conv3D'],
  declines({ rank, strides, dilationRate, padding, dataFormat, kernel }, x) {
    const channelsFirst = dataFormat === 'channelsFirst';
    if (padding !== 'same' && padding !== 'valid') return `the padding is '${padding}'`;
    if (rank === 1 && channelsFirst) return 'tfjs gives a channels-first 1D convolution a channels-last output';
    if (strides.some((n) => n > 1) && dilationRate.some((n) => n > 1)) return 'it has both strides and dilations';
    const fits = x.rank === rank + 2 && x.shape.at(channelsFirst ? 1 : -1) === kernel.read().shape[rank];
    return fits ? undefined : 'the input does not fit the kernel';
  },
  run(layer, x) {
    const spatial = (first: number): number[] => Array.from({ length: layer.rank }, (_, axis) => first + axis);
    const channelsFirst = layer.dataFormat === 'channelsFirst';
    const rectified = isRectified(layer);
    const input = channelsFirst ? transpose(x, [0, ...spatial(2), 1]) : x;
    const output = runContraction(convolutionOf(layer), layer, input, rectified);
    const y = channelsFirst ? transpose(output, [0, layer.rank + 1, ...spatial(1)]) : output;
    return rectified ? y : layer.activation.apply(y);
  },
};
