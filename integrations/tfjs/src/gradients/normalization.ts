import { add, type FusedBatchNormAttrs, mul, neg, rsqrt, square, sub } from '@tensorflow/tfjs-core';
import { type GradientTable, unbroadcast } from './rule.js';

export const NORMALIZATION: GradientTable = {
  // tfjs's own takes rank 4 alone, and statistics that are vectors or as large as the input.
  FusedBatchNorm: {
    inputsToSave: ['x', 'mean', 'variance', 'scale', 'offset'],
    gradFunc(dy, [x, mean, variance, scale, offset], { varianceEpsilon }: FusedBatchNormAttrs) {
      const spread = rsqrt(add(variance, varianceEpsilon));
      const dx = mul(dy, mul(spread, scale));
      const centred = sub(x, mean);
      return {
        x: () => unbroadcast(dx, x.shape),
        mean: () => neg(unbroadcast(dx, mean.shape)),
        variance: () => mul(unbroadcast(mul(dx, centred), variance.shape), mul(square(spread), -0.5)),
        scale: () => unbroadcast(mul(mul(dy, centred), spread), scale.shape),
        offset: () => unbroadcast(dy, offset.shape),
      };
    },
  },
};
