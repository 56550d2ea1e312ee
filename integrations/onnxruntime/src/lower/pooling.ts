import {
  add,
  averagePool,
  axesUpTo,
  cast,
  type Dim,
  dim,
  div,
  equalDims,
  full,
  invalid,
  iota,
  max,
  maxPool,
  maxPoolPositions,
  mean,
  mul,
  normPool,
  type Pads,
  pNorm,
  reachOf,
  rem,
  reshape,
  type Shape,
  scatterNd,
  stridesOf,
  sum,
  toChannelsFirst,
  toChannelsLast,
  type Value,
} from '@sinter/core';
import type { LoweredNode, NodeAttributes, Rule, Rules, UnclaimedNode } from './node.js';
import { explicitSliding, refuseSliding, SLIDING_LIMITS, type Sliding, slidingFor } from './sliding.js';

const windowOf = (node: NodeAttributes): Shape => node.numbers('kernel_shape') ?? [];

function refusePool(node: UnclaimedNode): string | false {
  const window = windowOf(node);
  if (node.numbers('pads')?.some((count, i) => count >= window[i % window.length])) {
    return 'a pad is as large as the window';
  }
  return refuseSliding(node, window.length);
}

const POOL = { except: `${SLIDING_LIMITS}, or a pad as large as the window`, refuse: refusePool };

/** ceil_mode, as more trailing padding. It adds no window that would begin beyond the input. */
function coveringPads(node: LoweredNode, { strides, dilations, pads }: Sliding): Pads<Dim> {
  if (!node.flag('ceil_mode')) return pads;
  return windowOf(node).map((size, axis) => {
    const [before, after] = pads[axis];
    const [stride, reach] = [strides[axis], reachOf(size, dilations[axis])];
    const end = dim.add(before, node.inputs[0].dims[2 + axis]);
    // A pad that is the same at every size reaches just as far as the last window may start.
    if (dim.isSymbolic(end)) return [before, dim.min(dim.add(after, stride - 1), reach - 1)];
    const lastStart = dim.roundUp(dim.add(end - reach, after), stride);
    return [before, dim.less(lastStart, end) ? dim.add(lastStart, reach - end) : after];
  });
}

const globalPool = (reduction: (x: Value, axes: number[], node: LoweredNode) => Value): Rule => ({
  lower(node) {
    const [x] = node.inputs;
    if (x.rank < 3) invalid('pool', 'the input needs a batch, channels and at least one spatial axis');
    return reduction(x, axesUpTo(x.rank).slice(2), node);
  },
});

/** From positions within an image to MaxPool's indices, which count through the whole input. */
function indicesOf(node: LoweredNode, positions: Value): Value {
  const [batch, channels, ...spatial] = node.inputs[0].dims;
  let within = toChannelsFirst(positions);
  if (node.flag('storage_order')) {
    const columnMajor = stridesOf(spatial.toReversed()).reverse();
    within = stridesOf(spatial)
      .map((stride, axis) => mul(rem(div(within, stride), spatial[axis]), columnMajor[axis]))
      .reduce((a, b) => add(a, b));
  }
  const images = reshape(iota(dim.mul(batch, channels)), [batch, channels, ...spatial.map(() => 1)]);
  return add(mul(cast(images, 'int64'), dim.product(spatial)), cast(within, 'int64'));
}

function unpooled(node: LoweredNode): Value {
  const [x, indices] = node.inputs;
  const window = windowOf(node);
  if (x.rank !== window.length + 2 || !equalDims(x.dims, indices.dims)) {
    invalid('unpool', `the input and the indices must have one shape, of rank ${window.length + 2}`);
  }
  const { strides, pads } = explicitSliding(node, window);
  const spatial = window.map((size, i) =>
    dim.add(dim.mul(dim.sub(x.dims[2 + i], 1), strides[i]), dim.sub(size, dim.sum(pads[i]))),
  );
  const shape = [...x.dims.slice(0, 2), ...spatial];
  return reshape(
    scatterNd('replace', full([dim.product(shape)], 0, x.dtype), reshape(indices, [x.numel, 1]), x),
    shape,
  );
}

export const POOLING: Rules = {
  MaxPool: {
    ...POOL,
    lower(node) {
      const sliding = slidingFor(node, windowOf(node));
      const options = { ...sliding, pads: coveringPads(node, sliding) };
      const x = toChannelsLast(node.inputs[0]);
      const y = toChannelsFirst(maxPool(x, windowOf(node), options));
      return node.hasExtraOutputs ? [y, indicesOf(node, maxPoolPositions(x, windowOf(node), options))] : y;
    },
  },
  LpPool: {
    ...POOL,
    since: 2,
    lower(node) {
      const sliding = slidingFor(node, windowOf(node));
      const options = { ...sliding, pads: coveringPads(node, sliding) };
      return toChannelsFirst(normPool(toChannelsLast(node.inputs[0]), node.number('p', 2), windowOf(node), options));
    },
  },
  MaxUnpool: {
    except: 'with an `output_shape`',
    // With one, ONNX's tests count the indices in the shape that the attributes give, and the CPU provider in that one.
    refuse: (node) => node.input(2) !== undefined && 'it has an output_shape',
    lower: unpooled,
  },
  AveragePool: {
    ...POOL,
    lower(node) {
      const sliding = slidingFor(node, windowOf(node));
      const countedPads = node.flag('count_include_pad') ? sliding.pads : undefined;
      const options = { ...sliding, pads: coveringPads(node, sliding), countedPads };
      return toChannelsFirst(averagePool(toChannelsLast(node.inputs[0]), windowOf(node), options));
    },
  },
  GlobalAveragePool: globalPool((x, axes) => mean(x, axes, true)),
  GlobalMaxPool: globalPool((x, axes) => max(x, axes, true)),
  GlobalLpPool: {
    since: 2,
    ...globalPool((x, axes, node) => pNorm(x, node.number('p', 2), (terms) => sum(terms, axes, true))),
  },
};
