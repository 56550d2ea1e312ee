import {
  add,
  axesUpTo,
  batchNorm,
  batchNormTraining,
  batchNormTrainingGradients,
  layerNormGradients,
  layerNormOver,
  movingAverage,
  mul,
  type Normalization,
  type NormalizationGradients,
  type NormStatistics,
  reshape,
  rsqrt,
  sameShape,
  sub,
  sumToShape,
  type Value,
} from '@sinter/core';
import type { Tensor } from '@tensorflow/tfjs-core';
import type { Inputs } from '../kernel.js';
import type { Layer, Weight } from './classes.js';
import type { Helper } from './helper.js';
import { type Operation, runOperation } from './operation.js';

interface NormLayer extends Layer {
  readonly epsilon: number;
  readonly gamma?: Weight | null;
  readonly beta?: Weight | null;
}

interface BatchNormLayer extends NormLayer {
  readonly axis: number;
  readonly momentum: number;
  readonly movingMean: Weight;
  readonly movingVariance: Weight;
}

interface LayerNormLayer extends NormLayer {
  readonly axis: number[];
}

/** Gives a weight that runs along `axes` the rank of `x`. */
function along(weight: Value, x: Value, axes: readonly number[]): Value {
  const shape = x.shape.map((size, axis) => (axes.includes(axis) ? size : 1));
  return weight && reshape(weight, shape);
}

const inShapesOf = (gradients: NormalizationGradients, { scale, offset }: Inputs): Inputs => ({
  x: gradients.x,
  scale: scale && reshape(gradients.scale as Value, scale.shape),
  offset: offset && reshape(gradients.offset as Value, offset.shape),
});

const variablesOf = ({ gamma, beta }: NormLayer, x: Tensor): Record<string, Tensor | undefined> => ({
  x,
  scale: gamma?.read(),
  offset: beta?.read(),
});

function withBatchStatistics({ epsilon, momentum }: BatchNormLayer, axis: number): Operation {
  const normOf = ({ x, scale, offset }: Inputs): Normalization => ({
    axes: axesUpTo(x.rank).toSpliced(axis, 1),
    epsilon,
    scale: along(scale, x, [axis]),
    offset: along(offset, x, [axis]),
  });
  return {
    name: 'SinterBatchNormTraining',
    key: `${axis} ${epsilon} ${momentum}`,
    forward(inputs) {
      const { y, mean, variance } = batchNormTraining(inputs.x, normOf(inputs));
      const rate = 1 - momentum;
      return [y, movingAverage(inputs.mean, mean, rate), movingAverage(inputs.variance, variance, rate)];
    },
    backward: (inputs, [dy]) => inShapesOf(batchNormTrainingGradients(dy as Value, inputs.x, normOf(inputs)), inputs),
  };
}

function withMovingStatistics({ epsilon }: BatchNormLayer, axis: number): Operation {
  const statisticsOf = (inputs: Inputs): NormStatistics => {
    const [mean, variance, scale, offset] = ['mean', 'variance', 'scale', 'offset'].map((name) =>
      along(inputs[name], inputs.x, [axis]),
    );
    return { mean, variance, scale, offset, epsilon };
  };
  return {
    name: 'SinterBatchNorm',
    key: `${axis} ${epsilon}`,
    forward: (inputs) => [batchNorm(inputs.x, statisticsOf(inputs))],
    backward(inputs, dys) {
      const dy = dys[0] as Value;
      const { mean, variance, scale } = statisticsOf(inputs);
      const spread = rsqrt(add(variance, epsilon));
      const gradients = {
        x: mul(dy, scale ? mul(spread, scale) : spread),
        scale: mul(sumToShape(mul(dy, sub(inputs.x, mean)), mean.shape), spread),
        offset: sumToShape(dy, mean.shape),
      };
      return inShapesOf(gradients, inputs);
    },
  };
}

const normalized = new WeakSet<Tensor['dataId']>();

/** Whether `x` comes straight from a training batch norm, whose gradient reads what `x` can be computed from. */
export const isBatchNormalized = (x: Tensor): boolean => normalized.has(x.dataId);

export const batchNormalization: Helper<BatchNormLayer> = {
  name: 'batch normalisation',
  classes: ['BatchNormalization'],
  declines: ({ axis, movingMean }, x) =>
    x.shape.at(axis) === movingMean.read().size ? undefined : 'the input does not fit the weights',
  run(layer, x, { training }) {
    const axis = layer.axis < 0 ? layer.axis + x.rank : layer.axis;
    const statistics = { mean: layer.movingMean.read(), variance: layer.movingVariance.read() };
    if (!training) return runOperation(withMovingStatistics(layer, axis), variablesOf(layer, x), statistics)[0];
    const [y, mean, variance] = runOperation(withBatchStatistics(layer, axis), variablesOf(layer, x), statistics);
    layer.movingMean.write(mean);
    layer.movingVariance.write(variance);
    normalized.add(y.dataId);
    return y;
  },
};

export const layerNormalization: Helper<LayerNormLayer> = {
  name: 'layer normalisation',
  classes: ['LayerNormalization'],
  declines({ axis: axes, gamma, beta }, x) {
    const sizes = axes.map((axis) => x.shape[axis]);
    const shape = (gamma ?? beta)?.read().shape ?? sizes;
    return axes.every((axis) => axis < x.rank) && sameShape(shape, sizes)
      ? undefined
      : 'the input does not fit the weights';
  },
  run(layer, input) {
    const { axis: axes, epsilon } = layer;
    const normOf = ({ x, scale, offset }: Inputs): Normalization => ({
      axes,
      epsilon,
      scale: along(scale, x, axes),
      offset: along(offset, x, axes),
    });
    const operation: Operation = {
      name: 'SinterLayerNorm',
      key: `${axes} ${epsilon}`,
      forward: (inputs) => [layerNormOver(inputs.x, normOf(inputs))],
      backward: (inputs, [dy]) => inShapesOf(layerNormGradients(dy as Value, inputs.x, normOf(inputs)), inputs),
    };
    return runOperation(operation, variablesOf(layer, input))[0];
  },
};
