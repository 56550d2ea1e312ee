import * as sn from '@sinter/tensor';
import { type Architecture, EPSILON, type Layers } from './model.js';
import { resnet } from './resnet.js';

/** The model as a function of channels-first images, with PyTorch's weights as they are. */
export function tensorFunction(
  architecture: Architecture,
  weights: Readonly<Record<string, sn.Tensor>>,
): (images: sn.Tensor) => sn.Tensor {
  const layers: Layers<sn.Tensor> = {
    conv: (x, name, { size, stride }) => sn.conv2d(x, weights[`${name}.weight`], { stride, padding: size >> 1 }),
    batchNorm: (x, name) =>
      sn.batchNorm(x, weights[`${name}.running_mean`], weights[`${name}.running_var`], {
        weight: weights[`${name}.weight`],
        bias: weights[`${name}.bias`],
        epsilon: EPSILON,
      }),
    relu: sn.relu,
    add: sn.add,
    maxPool: (x) => sn.maxPool2d(x, 3, { stride: 2, padding: 1 }),
    globalAveragePool: (x) => sn.mean(x, [2, 3]),
    linear: (x, name) => sn.linear(x, weights[`${name}.weight`], weights[`${name}.bias`]),
  };
  return (images) => resnet(architecture, layers, images);
}
