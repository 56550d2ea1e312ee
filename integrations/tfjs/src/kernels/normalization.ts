import { add, batchNorm, div, lrn, mul, neighbourSums, pow, softmax, square, sub } from '@sinter/core';
import type { FusedBatchNormAttrs, LRNAttrs, SoftmaxAttrs } from '@tensorflow/tfjs-core';
import type { KernelTable } from '../kernel.js';
import { asFloat, throughFloat } from './dtypes.js';

export const NORMALIZATION: KernelTable = {
  FusedBatchNorm: ({ x, mean, variance, scale, offset }, { varianceEpsilon }: FusedBatchNormAttrs) =>
    throughFloat(x, (y) => batchNorm(y, { mean, variance, scale, offset, epsilon: varianceEpsilon ?? 0.001 })),
  Softmax: ({ logits }, { dim }: SoftmaxAttrs) => softmax(asFloat(logits), dim),
  LRN: ({ x }, { depthRadius, bias, alpha, beta }: LRNAttrs) =>
    throughFloat(x, (y) => lrn(y, { before: depthRadius, after: depthRadius, bias, alpha, beta })),
  LRNGrad: ({ x, y, dy }, { depthRadius, bias, alpha, beta }: LRNAttrs) => {
    const norm = add(mul(neighbourSums(square(x), depthRadius, depthRadius), alpha), bias);
    const throughNorms = neighbourSums(div(mul(dy, y), norm), depthRadius, depthRadius);
    return sub(mul(dy, pow(norm, -beta)), mul(mul(x, throughNorms), 2 * alpha * beta));
  },
};
