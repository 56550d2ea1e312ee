import {
  add,
  elu,
  greaterEqual,
  invalid,
  leakyRelu,
  mul,
  relu,
  relu6,
  sigmoid,
  softplus,
  type Value,
  where,
} from '@sinter/core';
import { backend_util, type LeakyReluAttrs } from '@tensorflow/tfjs-core';
import type { KernelTable } from '../kernel.js';
import { numeric } from './arithmetic.js';
import { asFloat, throughFloat } from './dtypes.js';

const { SELU_SCALE, SELU_SCALEALPHA } = backend_util;

export interface FusedAttrs {
  readonly activation?: backend_util.Activation;
  readonly leakyreluAlpha?: number;
}

/** What follows the product in tfjs's fused kernels: an optional bias, then an activation. */
export function biasAndActivate(
  product: Value,
  bias: Value | undefined,
  slopes: Value | undefined,
  { activation, leakyreluAlpha = 0.2 }: FusedAttrs,
): Value {
  const y = bias ? add(product, asFloat(bias)) : product;
  switch (activation ?? 'linear') {
    case 'linear':
      return y;
    case 'relu':
      return relu(y);
    case 'relu6':
      return relu6(y);
    case 'elu':
      return elu(y);
    case 'sigmoid':
      return sigmoid(y);
    case 'leakyrelu':
      return leakyRelu(y, leakyreluAlpha);
    case 'prelu':
      return leakyRelu(y, asFloat(slopes ?? invalid('prelu', 'it needs preluActivationWeights')));
    default:
      return invalid('fused activation', `there is none called '${activation}'`);
  }
}

export const ACTIVATIONS: KernelTable = {
  Relu: numeric(relu),
  Relu6: numeric(relu6),
  LeakyRelu: ({ x }, { alpha }: LeakyReluAttrs) => leakyRelu(asFloat(x), alpha),
  Prelu: ({ x, alpha }) => leakyRelu(asFloat(x), asFloat(alpha)),
  Elu: ({ x }) => throughFloat(x, elu),
  EluGrad: ({ dy, y }) => where(greaterEqual(y, 0), dy, mul(dy, add(y, 1))),
  Selu: ({ x }) => throughFloat(x, (y) => mul(elu(y, SELU_SCALEALPHA / SELU_SCALE), SELU_SCALE)),
  Sigmoid: ({ x }) => throughFloat(x, sigmoid),
  Softplus: ({ x }) => throughFloat(x, softplus),
};
