import {
  add,
  conv,
  convData,
  type Dim,
  type Dims,
  dim,
  equalDims,
  invalid,
  type Pads,
  pad,
  reachOf,
  type Shape,
  sameShape,
  show,
  toChannelsFirst,
  toChannelsLast,
  type Value,
} from '@sinter/core';
import type { LoweredNode, Rules, UnclaimedNode } from './node.js';
import { autoPadOf, explicitSliding, refuseSliding, SLIDING_LIMITS, type Sliding, slidingFor } from './sliding.js';

function refuse(node: UnclaimedNode): string | false {
  const rank = (node.input(1)?.shape ?? node.input(0)?.shape)?.length;
  return refuseSliding(node, rank === undefined ? node.numbers('kernel_shape')?.length : rank - 2);
}

/** For the manual. */
export const FILTER_SIZES = 'the shape of the filters, and so the channels';

function windowOf(node: LoweredNode): Shape {
  const [x, filter] = node.inputs;
  const window = filter.shape.slice(2);
  if (x.rank !== filter.rank) invalid('conv', 'the input and the filter must have one rank');
  const declared = node.numbers('kernel_shape') ?? window;
  if (!sameShape(declared, window)) invalid('conv', `kernel_shape is ${show(declared)}, not the filter's`);
  return window;
}

/** Takes the channels-last result of a convolution to the node's output. */
export function finishConvolution(y: Value, bias: Value | undefined): Value {
  if (bias && !equalDims(bias.dims, y.dims.slice(-1))) {
    invalid('conv', `the bias must have one element for each of the ${dim.hint(y.dims[y.rank - 1])} output channels`);
  }
  return toChannelsFirst(bias ? add(y, bias) : y);
}

/** How much ConvTranspose cuts from each end of its full result. A negative count extends the result instead. */
function cropsOf(node: LoweredNode, full: Dims, { strides, pads }: Sliding): Pads<Dim> {
  const autoPad = autoPadOf(node);
  const extra = node.numbers('output_padding');
  const wanted = node.numbers('output_shape')?.slice(-full.length);
  return full.map((size, axis) => {
    const added = extra?.[axis] ?? 0;
    if (!wanted && !autoPad.startsWith('SAME')) return [pads[axis][0], dim.sub(pads[axis][1], added)];
    const extended = dim.add(size, added);
    const target = wanted?.[axis] ?? dim.min(extended, dim.mul(node.inputs[0].dims[2 + axis], strides[axis]));
    const total = dim.max(0, dim.sub(extended, target));
    const before = autoPad === 'SAME_UPPER' ? dim.floorDiv(total, 2) : dim.ceilDiv(total, 2);
    return [before, dim.sub(size, dim.add(before, target))];
  });
}

function transposedConv(node: LoweredNode): Value {
  const [x, filter] = node.inputs;
  const window = windowOf(node);
  const groups = node.number('group', 1);
  const sliding = explicitSliding(node, window);
  const { strides, dilations } = sliding;
  const full = window.map((size, axis) =>
    dim.add(dim.mul(dim.sub(x.dims[2 + axis], 1), strides[axis]), reachOf(size, dilations[axis])),
  );
  const crops = cropsOf(node, full, sliding);
  const sizes = full.map((size, axis) => dim.sub(size, dim.sum(crops[axis])));

  // A convolution ignores up to stride − 1 trailing elements, so its gradient can extend that far. The rest is zeros.
  const computed = sizes.map((size, axis) =>
    dim.min(size, dim.add(dim.sub(full[axis], crops[axis][0]), strides[axis] - 1)),
  );
  const pads: Pads<Dim> = crops.map(([before, after]) => [before, dim.max(0, after)]);
  const shape = [x.dims[0], ...computed, filter.shape[1] * groups];
  const options = { ...node.engine, strides, dilations, pads, groups };
  const y = convData(toChannelsLast(x), toChannelsLast(filter), shape, options);
  const zeros: Pads<Dim> = sizes.map((size, axis) => [0, dim.sub(size, computed[axis])]);
  return finishConvolution(pad(y, [[0, 0], ...zeros, [0, 0]]), node.optional(2));
}

export const CONVOLUTION: Rules = {
  Conv: {
    pins: FILTER_SIZES,
    except: SLIDING_LIMITS,
    refuse,
    lower(node) {
      const [x, filter] = node.inputs;
      const options = { ...node.engine, ...slidingFor(node, windowOf(node)), groups: node.number('group', 1) };
      return finishConvolution(conv(toChannelsLast(x), toChannelsLast(filter), options), node.optional(2));
    },
  },
  ConvTranspose: { pins: FILTER_SIZES, except: SLIDING_LIMITS, refuse, lower: transposedConv },
};
