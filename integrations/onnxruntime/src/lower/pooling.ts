import {
  averagePool,
  axesUpTo,
  invalid,
  max,
  maxPool,
  mean,
  type Pads,
  type Reduction,
  reachOf,
  type Shape,
  toChannelsFirst,
  toChannelsLast,
} from '@sinter/core';
import type { LoweredNode, NodeAttributes, OfferedNode, Rule, Rules } from './node.js';
import { refuseSliding, type Sliding, slidingFor } from './sliding.js';

const windowOf = (node: NodeAttributes): Shape => node.numbers('kernel_shape') ?? [];

function refusePool(node: OfferedNode): string | false {
  if (node.hasExtraOutputs) return 'its Indices output is asked for';
  const window = windowOf(node);
  if (node.numbers('pads')?.some((count, i) => count >= window[i % window.length])) {
    return 'a pad is as large as the window';
  }
  return refuseSliding(node, window.length);
}

/** ceil_mode, as more trailing padding. It adds no window that would begin beyond the input. */
function coveringPads(node: LoweredNode, { strides, dilations, pads }: Sliding): Pads {
  if (!node.flag('ceil_mode')) return pads;
  return windowOf(node).map((size, axis) => {
    const [before, after] = pads[axis];
    const end = before + node.inputs[0].shape[2 + axis];
    const reach = reachOf(size, dilations[axis]);
    const lastStart = Math.ceil((end + after - reach) / strides[axis]) * strides[axis];
    return [before, lastStart < end ? lastStart + reach - end : after];
  });
}

const globalPool = (reduction: Reduction): Rule => ({
  lower({ inputs: [x] }) {
    if (x.rank < 3) invalid('pool', 'the input needs a batch, channels and at least one spatial axis');
    return reduction(x, axesUpTo(x.rank).slice(2), true);
  },
});

export const POOLING: Rules = {
  MaxPool: {
    refuse: refusePool,
    lower(node) {
      const sliding = slidingFor(node, windowOf(node));
      const options = { ...sliding, pads: coveringPads(node, sliding) };
      return toChannelsFirst(maxPool(toChannelsLast(node.inputs[0]), windowOf(node), options));
    },
  },
  AveragePool: {
    refuse: refusePool,
    lower(node) {
      const sliding = slidingFor(node, windowOf(node));
      const countedPads = node.flag('count_include_pad') ? sliding.pads : undefined;
      const options = { ...sliding, pads: coveringPads(node, sliding), countedPads };
      return toChannelsFirst(averagePool(toChannelsLast(node.inputs[0]), windowOf(node), options));
    },
  },
  GlobalAveragePool: globalPool(mean),
  GlobalMaxPool: globalPool(max),
};
