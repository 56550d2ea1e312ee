// Networks to train, in stock layers with seeded weights, and made-up data for them.

import * as tf from '@tensorflow/tfjs';
import type { Architecture } from './model.js';
import { Random } from './random.js';
import { seededModel } from './seeded.js';
import { layersModel } from './tfjs.js';

/** Plain data, so that it can be sent to a worker. The first three are the models of peers.py. */
export type Network =
  | { readonly kind: 'convnet'; readonly width: number }
  | { readonly kind: 'lstm'; readonly steps: number; readonly features: number; readonly units: number }
  | { readonly kind: 'resnet'; readonly architecture: Architecture }
  | { readonly kind: 'regularised convnet'; readonly width: number; readonly side: number }
  | UNet;

interface UNet {
  readonly kind: 'U-Net';
  readonly width: number;
  readonly side: number;
  /** Stock tfjs has no batch norm of rank 5. This folds two axes into one around it, which changes no value. */
  readonly folded?: boolean;
}

type Node = tf.SymbolicTensor;

const CLASSES = 10;
const { layers } = tf;

// Kernels start as zeros and are seeded afterwards: tfjs's initialisers are slow, and the orthogonal one takes minutes.
const blank = { kernelInitializer: 'zeros' } as const;

const through = (x: Node | Node[], ...stack: tf.layers.Layer[]): Node =>
  stack.reduce((y, layer) => layer.apply(y) as Node, x) as Node;

const relu = () => layers.activation({ activation: 'relu' });
const softmax = () => layers.activation({ activation: 'softmax' });
const batchNorm = () => layers.batchNormalization({ momentum: 0.9 });

function seeded(inputs: Node, outputs: Node): tf.LayersModel {
  const model = tf.model({ inputs, outputs });
  const random = new Random(1);
  for (const weight of model.weights.filter(({ shape }) => shape.length > 1)) {
    const shape = weight.shape as number[];
    const size = tf.util.sizeFromShape(shape);
    const limit = Math.sqrt((3 * shape[shape.length - 1]) / size);
    tf.tidy(() => void weight.write(tf.tensor(random.array(size, -limit, limit), shape)));
  }
  return model;
}

function classifier(shape: number[], ...stack: tf.layers.Layer[]): tf.LayersModel {
  const inputs = tf.input({ shape });
  return seeded(inputs, through(inputs, ...stack, layers.dense({ ...blank, units: CLASSES }), softmax()));
}

function uNet({ width, side, folded }: UNet): tf.LayersModel {
  function unit(x: Node, filters: number): Node {
    const y = through(x, layers.conv3d({ ...blank, filters, kernelSize: 3, padding: 'same', useBias: false }));
    if (!folded) return through(y, batchNorm(), relu());
    const [, depth, height, ...rest] = y.shape as number[];
    const fold = layers.reshape({ targetShape: [depth * height, ...rest] });
    return through(y, fold, batchNorm(), layers.reshape({ targetShape: [depth, height, ...rest] }), relu());
  }
  function level(x: Node, filters: number, below: number): Node {
    const skip = unit(x, filters);
    if (below === 0) return skip;
    const deep = level(through(skip, layers.maxPooling3d({ poolSize: 2 })), 2 * filters, below - 1);
    const up = through(deep, layers.conv3dTranspose({ ...blank, filters, kernelSize: 2, strides: 2 }));
    return unit(through([up, skip], layers.concatenate()), filters);
  }
  const inputs = tf.input({ shape: [side, side, side, 1] });
  return seeded(
    inputs,
    through(level(inputs, width, 2), layers.conv3d({ ...blank, filters: 2, kernelSize: 1 }), softmax()),
  );
}

/** The network on the current backend. Its last layer is a softmax and nothing else. */
export function modelOf(network: Network): tf.LayersModel {
  switch (network.kind) {
    case 'convnet': {
      const conv = (filters: number) => layers.conv2d({ ...blank, filters, kernelSize: 3, activation: 'relu' });
      const { width } = network;
      const hidden = layers.dense({ ...blank, units: 4 * width, activation: 'relu' });
      const pool = layers.maxPooling2d({ poolSize: 2 });
      return classifier([28, 28, 1], conv(width), conv(2 * width), pool, layers.flatten(), hidden);
    }
    case 'lstm': {
      const { steps, features, units } = network;
      const lstm = (returnSequences: boolean) =>
        layers.lstm({ ...blank, recurrentInitializer: 'zeros', units, returnSequences });
      return classifier([steps, features], lstm(true), lstm(false));
    }
    case 'resnet': {
      const { inputs, outputs } = layersModel(seededModel(network.architecture));
      return tf.model({ inputs, outputs: through(outputs[0], softmax()) });
    }
    case 'regularised convnet': {
      const { width, side } = network;
      const stage = (filters: number) => [
        layers.conv2d({ ...blank, filters, kernelSize: 3, padding: 'same', useBias: false }),
        batchNorm(),
        relu(),
        layers.maxPooling2d({ poolSize: 2 }),
      ];
      const hidden = [layers.dense({ ...blank, units: 4 * width, useBias: false }), batchNorm(), relu()];
      const dropout = () => layers.dropout({ rate: 0.25 });
      const stack = [...stage(width), ...stage(2 * width), layers.flatten(), dropout(), ...hidden, dropout()];
      return classifier([side, side, 1], ...stack);
    }
    case 'U-Net':
      return uNet(network);
  }
}

export function compiledModelOf(network: Network): tf.LayersModel {
  const model = modelOf(network);
  model.compile({ optimizer: 'adam', loss: 'categoricalCrossentropy' });
  return model;
}

export interface Examples extends tf.TensorContainerObject {
  readonly xs: tf.Tensor;
  readonly ys: tf.Tensor;
}

/** Noise with arbitrary labels, which a model can learn by heart. `distinct` examples are repeated `copies` times. */
export function noiseFor({ inputs, outputs }: tf.LayersModel, distinct: number, copies = 1): Examples {
  const shape = [distinct, ...(inputs[0].shape.slice(1) as number[])];
  const labels = Int32Array.from({ length: distinct }, (_, row) => row % CLASSES);
  const repeated = (x: tf.Tensor) => x.tile(x.shape.map((_, axis) => (axis === 0 ? copies : 1)));
  return tf.tidy(() => ({
    xs: repeated(tf.tensor(new Random(2).array(tf.util.sizeFromShape(shape), -1, 1), shape)),
    ys: repeated(tf.oneHot(labels, outputs[0].shape[1] as number, 1, 0, 'float32')),
  }));
}

/** Noisy volumes, each with one faintly brighter ball that the labels mark. */
export function ballVolumes(count: number, side: number): Examples {
  const random = new Random(3);
  const voxels = side ** 3;
  const volumes = random.array(count * voxels, -1, 1);
  const labels = new Float32Array(2 * volumes.length);
  for (let volume = 0; volume < count; volume++) {
    const [x, y, z] = random.array(3, 0.3 * side, 0.7 * side);
    const radius = random.between(0.25 * side, 0.4 * side);
    for (let voxel = 0; voxel < voxels; voxel++) {
      const place = [voxel % side, Math.floor(voxel / side) % side, Math.floor(voxel / side ** 2)];
      const inside = Number(Math.hypot(place[0] - x, place[1] - y, place[2] - z) < radius);
      volumes[volume * voxels + voxel] += inside;
      labels[2 * (volume * voxels + voxel) + inside] = 1;
    }
  }
  const shape = [count, side, side, side];
  return { xs: tf.tensor(volumes, [...shape, 1]), ys: tf.tensor(labels, [...shape, 2]) };
}

/** What one Adam step of `fit` did. */
export interface StepTrace {
  readonly loss: number;
  /** Adam's first moments, which after one step are a tenth of the gradients. */
  readonly gradients: Float32Array;
  /** The moving statistics of batch norm. */
  readonly statistics: Float32Array;
  /** The loss on the same batch after the update. */
  readonly nextLoss: number;
}

function joined(tensors: readonly tf.Tensor[]): Float32Array {
  const all = new Float32Array(tensors.reduce((total, { size }) => total + size, 0));
  let at = 0;
  for (const tensor of tensors) {
    all.set(tensor.dataSync(), at);
    at += tensor.size;
  }
  return all;
}

/** Trains a new model for a step on the current backend. */
export async function traceStep(network: Network, batchSize: number): Promise<StepTrace> {
  const model = compiledModelOf(network);
  const { xs, ys } = noiseFor(model, batchSize);
  const step = async () => Number((await model.fit(xs, ys, { batchSize, shuffle: false, verbose: 0 })).history.loss[0]);
  try {
    const loss = await step();
    const [iterations, ...slots] = await model.optimizer.getWeights();
    iterations.tensor.dispose();
    const gradients = joined(slots.filter(({ name }) => name.endsWith('/m')).map(({ tensor }) => tensor));
    const statistics = joined(model.nonTrainableWeights.map((weight) => weight.read()));
    return { loss, gradients, statistics, nextLoss: await step() };
  } finally {
    model.dispose();
    tf.dispose([xs, ys]);
  }
}
