import * as tf from '@tensorflow/tfjs';
import { permuted } from './images.js';
import { EPSILON, type HostTensor, type Layers, type Model, weightOf } from './model.js';
import { resnet } from './resnet.js';

type Node = tf.SymbolicTensor;

/** Reorders a batch of images once, and gives a function that makes a tensor of it on the current backend. */
export function channelsLast(images: HostTensor): () => tf.Tensor {
  const { data, shape } = permuted(images, [0, 2, 3, 1]);
  return () => tf.tensor(data, [...shape]);
}

/** The model in stock layers, as a converted Keras ResNet has them, on the current backend. */
export function layersModel(model: Model): tf.LayersModel {
  function apply(layer: tf.layers.Layer, x: Node | Node[], weights: HostTensor[] = []): Node {
    const y = layer.apply(x) as Node;
    tf.tidy(() => layer.setWeights(weights.map(({ data, shape }) => tf.tensor(data, [...shape]))));
    return y;
  }
  // With a stride of 2, `same` puts its padding where PyTorch does not.
  const padded = (x: Node, padding: number): Node => (padding > 0 ? apply(tf.layers.zeroPadding2d({ padding }), x) : x);

  const layers: Layers<Node> = {
    conv(x, name, { filters, size, stride }) {
      const padding = stride === 1 ? 'same' : 'valid';
      const options = { filters, kernelSize: size, strides: stride, padding, useBias: false } as const;
      const kernel = permuted(weightOf(model, `${name}.weight`), [2, 3, 1, 0]);
      const input = stride === 1 ? x : padded(x, size >> 1);
      return apply(tf.layers.conv2d({ ...options, kernelInitializer: 'zeros' }), input, [kernel]);
    },
    batchNorm(x, name) {
      const statistics = ['weight', 'bias', 'running_mean', 'running_var'].map((part) =>
        weightOf(model, `${name}.${part}`),
      );
      return apply(tf.layers.batchNormalization({ epsilon: EPSILON }), x, statistics);
    },
    relu: (x) => apply(tf.layers.activation({ activation: 'relu' }), x),
    add: (a, b) => apply(tf.layers.add(), [a, b]),
    maxPool: (x) => apply(tf.layers.maxPooling2d({ poolSize: 3, strides: 2 }), padded(x, 1)),
    globalAveragePool: (x) => apply(tf.layers.globalAveragePooling2d({}), x),
    linear(x, name, units) {
      const weights = [permuted(weightOf(model, `${name}.weight`), [1, 0]), weightOf(model, `${name}.bias`)];
      return apply(tf.layers.dense({ units, kernelInitializer: 'zeros' }), x, weights);
    },
  };
  const { side } = model.architecture;
  const inputs = tf.input({ shape: [side, side, 3] });
  return tf.model({ inputs, outputs: resnet(model.architecture, layers, inputs) });
}
