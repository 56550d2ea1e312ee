import {
  accumulatorOf,
  add,
  argmax,
  axesUpTo,
  axisOf,
  batchNorm,
  cast,
  type DType,
  dim,
  div,
  equal,
  equalDims,
  inFullWidth,
  invalid,
  logSoftmax,
  lrn,
  mean,
  mul,
  pNorm,
  positionsAlong,
  reshape,
  rsqrt,
  show,
  softmax,
  sqrt,
  square,
  sub,
  sum,
  toChannelsFirst,
  toChannelsLast,
  type Value,
  variance,
  where,
} from '@sinter/core';
import { dtypeOf } from '../element-types.js';
import type { LoweredNode, Rule, Rules } from './node.js';

const epsilonOf = (node: LoweredNode): number => node.number('epsilon', 1e-5);
const widened = (x: Value): Value => cast(x, accumulatorOf(x.dtype));

/** The node's other inputs, one element a channel, shaped to broadcast against its first. */
function perChannel({ inputs: [x, ...vectors] }: LoweredNode): Value[] {
  const channels = x.dims[1] ?? 1;
  return vectors.map((vector) => {
    if (!equalDims(vector.dims, [channels])) invalid('norm', `each parameter must have the shape ${show([channels])}`);
    return reshape(vector, [channels, ...x.dims.slice(2).fill(1)]);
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
    return reshape(normalise(reshape(x, [...x.dims.slice(0, axis), dim.product(x.dims.slice(axis))]), -1), x.dims);
  },
});

/** In training, the batch's own statistics normalise it, and the running ones move towards them. */
function trainingBatchNorm(node: LoweredNode): Value[] {
  const [x] = node.inputs;
  const [scale, offset] = perChannel(node);
  const axes = axesUpTo(x.rank).filter((axis) => axis !== 1);
  const momentum = node.number('momentum', 0.9);
  const moved = (running: Value, current: Value): Value =>
    inFullWidth(running, (wide) => add(mul(wide, momentum), mul(cast(current, wide.dtype), 1 - momentum)));
  return [
    standardise(x, axes, epsilonOf(node), scale, offset),
    moved(node.inputs[3], mean(widened(x), axes)),
    moved(node.inputs[4], variance(widened(x), axes)),
  ];
}

const trailingAxes = (node: LoweredNode, { rank }: Value): number[] =>
  axesUpTo(rank).slice(axisOf('norm', node.number('axis', -1), rank));

function likeInput(node: LoweredNode, y: Value): Value {
  if (!equalDims(y.dims, node.inputs[0].dims)) invalid('norm', 'the scale and the bias must broadcast to the input');
  return y;
}

function layerNorm(node: LoweredNode): Value[] {
  const [x, scale] = node.inputs;
  const axes = trailingAxes(node, x);
  const y = likeInput(node, standardise(x, axes, epsilonOf(node), scale, node.optional(2)));
  if (!node.hasExtraOutputs) return [y];
  const statistics = [mean(widened(x), axes, true), rsqrt(add(variance(widened(x), axes, true), epsilonOf(node)))];
  return [y, ...statistics.map((value) => cast(value, dtypeOf(node.number('stash_type', 1)) as DType))];
}

function rootMeanSquareNorm(node: LoweredNode): Value {
  const [x, scale] = node.inputs.map(widened);
  const unit = mul(x, rsqrt(add(mean(square(x), trailingAxes(node, x), true), epsilonOf(node))));
  return likeInput(node, cast(mul(cast(unit, scale.dtype), scale), node.outputDtype));
}

/** It works channels-last, as the convolutions on each side of it do. */
function groupNorm(node: LoweredNode): Value {
  const [x, ...vectors] = node.inputs;
  const [batch, channels, ...spatial] = x.dims;
  const groups = node.number('num_groups', 1);
  // Before opset 21, the scale and the bias have one element for each group.
  const count = node.since < 21 ? groups : channels;
  if (!dim.equal(dim.mod(channels, groups), 0) || !vectors.every(({ dims }) => equalDims(dims, [count]))) {
    invalid(
      'norm',
      `the channels must split into ${groups} groups, and each parameter have the shape ${show([count])}`,
    );
  }
  const [scale, offset] = vectors.map((vector) => reshape(vector, [groups, dim.floorDiv(count, groups)]));
  const grouped = reshape(toChannelsLast(x), [batch, dim.product(spatial), groups, dim.floorDiv(channels, groups)]);
  const y = standardise(grouped, [1, 3], epsilonOf(node), scale, offset);
  return toChannelsFirst(reshape(y, [batch, ...spatial, channels]));
}

const hardmax = (x: Value, axis: number): Value =>
  x.isEmpty ? x : cast(equal(argmax(x, [axis], true), positionsAlong(x.dims, axis)), x.dtype);

export const NORMALIZATION: Rules = {
  BatchNormalization: {
    since: 7,
    except: 'in training mode before opset 14, or with a `spatial` of 0',
    refuse(node) {
      if (node.hasExtraOutputs && !node.flag('training_mode')) return 'it is in the training mode of opsets before 14';
      return !node.flag('spatial', true) && 'it has statistics for each position (spatial is 0)';
    },
    lower(node) {
      if (node.flag('training_mode')) return trainingBatchNorm(node);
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
  LayerNormalization: { lower: layerNorm },
  RMSNormalization: { lower: rootMeanSquareNorm },
  GroupNormalization: { lower: groupNorm },
  MeanVarianceNormalization: {
    since: 9,
    lower(node) {
      const axes = node.numbers('axes') ?? [0, 2, 3];
      return inFullWidth(node.inputs[0], (x) =>
        div(sub(x, mean(x, axes, true)), add(sqrt(variance(x, axes, true)), 1e-9)),
      );
    },
  },
  LpNormalization: {
    lower: (node) =>
      inFullWidth(node.inputs[0], (x) => {
        const norm = pNorm(x, node.number('p', 2), (terms) => sum(terms, [node.number('axis', -1)], true));
        return where(equal(norm, 0), 0, div(x, norm));
      }),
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
  Hardmax: alongAxis(hardmax),
};
