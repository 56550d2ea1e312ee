import {
  axesUpTo,
  axisOf,
  batchNorm,
  inFullWidth,
  invalid,
  logSoftmax,
  lrn,
  mean,
  reshape,
  sameShape,
  sizeOf,
  softmax,
  toChannelsFirst,
  toChannelsLast,
  type Value,
  variance,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules } from './node.js';

const epsilonOf = (node: LoweredNode): number => node.number('epsilon', 1e-5);

/** The node's other inputs, one element a channel, shaped to broadcast against its first. */
function perChannel({ inputs: [x, ...vectors] }: LoweredNode): Value[] {
  const channels = x.shape[1] ?? 1;
  return vectors.map((vector) => {
    if (!sameShape(vector.shape, [channels])) invalid('norm', `each parameter must have the shape [${channels}]`);
    return reshape(vector, [channels, ...x.shape.slice(2).fill(1)]);
  });
}

/** Normalises with the statistics of `axes` themselves. */
const standardise = (x: Value, axes: number[], epsilon: number, scale: Value, offset?: Value): Value =>
  inFullWidth(x, (wide) =>
    batchNorm(wide, { mean: mean(wide, axes, true), variance: variance(wide, axes, true), scale, offset, epsilon }),
  );

/** Before opset 13, these ops work on every axis from `axis` on, taken together. */
const alongAxis = (normalise: (x: Value, axis: number) => Value): Rule => ({
  lower(node) {
    const [x] = node.inputs;
    if (node.since >= 13) return normalise(x, node.number('axis', -1));
    const axis = axisOf('softmax', node.number('axis', 1), x.rank);
    return reshape(normalise(reshape(x, [...x.shape.slice(0, axis), sizeOf(x.shape.slice(axis))]), -1), x.shape);
  },
});

export const NORMALIZATION: Rules = {
  BatchNormalization: {
    since: 7,
    refuse(node) {
      if (node.flag('training_mode') || node.hasExtraOutputs) return 'it is in training mode';
      return !node.flag('spatial', true) && 'it has statistics for each position (spatial is 0)';
    },
    lower(node) {
      const [scale, offset, mean, variance] = perChannel(node);
      return batchNorm(node.inputs[0], { mean, variance, scale, offset, epsilon: epsilonOf(node) });
    },
  },
  InstanceNormalization: {
    lower(node) {
      const [x] = node.inputs;
      if (x.rank < 3) invalid('norm', 'the input needs a batch, channels and at least one spatial axis');
      const [scale, offset] = perChannel(node);
      return standardise(x, axesUpTo(x.rank).slice(2), epsilonOf(node), scale, offset);
    },
  },
  LayerNormalization: {
    refuse: (node) => node.hasExtraOutputs && 'its Mean or InvStdDev output is asked for',
    lower(node) {
      const [x, scale] = node.inputs;
      const axes = axesUpTo(x.rank).slice(axisOf('norm', node.number('axis', -1), x.rank));
      const y = standardise(x, axes, epsilonOf(node), scale, node.optional(2));
      if (!sameShape(y.shape, x.shape)) invalid('norm', 'the scale and the bias must broadcast to the input');
      return y;
    },
  },
  LRN: {
    lower(node) {
      const size = node.number('size', 1);
      const before = Math.floor((size - 1) / 2);
      const y = lrn(toChannelsLast(node.inputs[0]), {
        before,
        after: size - 1 - before,
        bias: node.number('bias', 1),
        alpha: node.number('alpha', 1e-4) / size,
        beta: node.number('beta', 0.75),
      });
      return toChannelsFirst(y);
    },
  },
  Softmax: alongAxis(softmax),
  LogSoftmax: alongAxis(logSoftmax),
};
