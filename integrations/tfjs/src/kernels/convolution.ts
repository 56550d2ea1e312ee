import {
  type ConvOptions,
  conv,
  convData,
  convFilter,
  moveAxis,
  narrow,
  reshape,
  type Shape,
  toChannelsFirst,
  toChannelsLast,
  type Value,
} from '@sinter/core';
import { backend_util, type Conv2DAttrs } from '@tensorflow/tfjs-core';
import { currentEngines } from '../engines.js';
import type { KernelTable, Lowering } from '../kernel.js';
import { biasAndActivate, type FusedAttrs } from './activations.js';
import { asFloat } from './dtypes.js';
import { crop, type Geometry, geometry2d, geometry3d, uncrop } from './geometry.js';

/** The attributes of all these kernels. The gradients take `dilations` too, which tfjs's own leave out. */
interface ConvAttrs extends FusedAttrs {
  readonly strides: number | number[];
  readonly pad: Conv2DAttrs['pad'];
  readonly dilations?: number | number[];
  readonly dataFormat?: 'NHWC' | 'NCHW' | 'NDHWC' | 'NCDHW';
  readonly dimRoundingMode?: Conv2DAttrs['dimRoundingMode'];
  readonly inputShape: number[];
  readonly filterShape: number[];
}

type Pair = [number, number];
type Triple = [number, number, number];
type Shape4 = [number, number, number, number];
type Shape5 = [number, number, number, number, number];

const isChannelsFirst = ({ dataFormat }: ConvAttrs): boolean => dataFormat === 'NCHW' || dataFormat === 'NCDHW';
const enter = (x: Value, attrs: ConvAttrs): Value => (isChannelsFirst(attrs) ? toChannelsLast(asFloat(x)) : asFloat(x));
const leave = (y: Value, attrs: ConvAttrs): Value => (isChannelsFirst(attrs) ? toChannelsFirst(y) : y);

/** `input` is in the layout that the attributes name. The number of groups follows from the channels. */
function describe(input: Shape, filter: Shape, attrs: ConvAttrs): Geometry & ConvOptions {
  const { strides, pad, dimRoundingMode } = attrs;
  const dilations = attrs.dilations ?? 1;
  const format = isChannelsFirst(attrs) ? 'channelsFirst' : 'channelsLast';
  const geometry =
    input.length === 4
      ? geometry2d(
          backend_util.computeConv2DInfo(
            input as Shape4,
            filter as Shape4,
            strides as Pair,
            dilations as Pair,
            pad,
            dimRoundingMode,
            false,
            format,
          ),
        )
      : geometry3d(
          backend_util.computeConv3DInfo(
            input as Shape5,
            filter as Shape5,
            strides as Triple,
            dilations as Triple,
            pad as 'same',
            false,
            format,
          ),
        );
  const channels = input[isChannelsFirst(attrs) ? 1 : input.length - 1];
  const groups = channels / filter[filter.length - 2];
  // Left at 1, channels that do not divide get core's message about the mismatch.
  return { ...geometry, ...currentEngines(), groups: Number.isInteger(groups) && groups > 0 ? groups : 1 };
}

/** tfjs's filters are [...window, C / groups, K], and core's [K, ...window, C / groups]. */
const filtersFirst = (filter: Value): Value => moveAxis(asFloat(filter), -1, 0);

/** Gives a channels-last result, whatever the input's layout. */
function forward(x: Value, filter: Value, attrs: ConvAttrs): Value {
  const options = describe(x.shape, filter.shape, attrs);
  return conv(crop(enter(x, attrs), options), filtersFirst(filter), options);
}

/**
 * A transposed convolution may be asked for less than its input would give. tfjs then ignores the rest of the input.
 */
const reachedPart = (dy: Value, { places }: Geometry): Value =>
  places.reduce((part, count, axis) => narrow(part, 1 + axis, 0, Math.min(count, part.shape[1 + axis])), dy);

function inputGradient(dy: Value, filter: Value, attrs: ConvAttrs): Value {
  const { inputShape } = attrs;
  const options = describe(inputShape, filter.shape, attrs);
  const shape = [inputShape[0], ...options.spatial, inputShape[isChannelsFirst(attrs) ? 1 : inputShape.length - 1]];
  return leave(
    uncrop(convData(reachedPart(enter(dy, attrs), options), filtersFirst(filter), shape, options), options),
    attrs,
  );
}

function filterGradient(x: Value, dy: Value, filterShape: Shape, attrs: ConvAttrs): Value {
  const options = describe(x.shape, filterShape, attrs);
  const shape = [filterShape[filterShape.length - 1], ...filterShape.slice(0, -1)];
  return moveAxis(convFilter(crop(enter(x, attrs), options), enter(dy, attrs), shape, options), 0, -1);
}

/** A depthwise filter [H, W, C, multiplier] is a filter with one group for each channel. */
const grouped = ([height, width, channels, multiplier]: Shape): Shape => [height, width, 1, channels * multiplier];
const depthwise = (filter: Value): Value => reshape(filter, grouped(filter.shape));

/** A vector is one number for each channel in both layouts. Anything larger is laid out like the result. */
function perChannel(term: Value | undefined, attrs: ConvAttrs): Value | undefined {
  if (!term || term.rank <= 1 || !isChannelsFirst(attrs)) return term;
  return toChannelsLast(reshape(term, [1, 1, ...term.shape].slice(-4)));
}

const fused =
  (prepare: (filter: Value) => Value): Lowering<ConvAttrs> =>
  ({ x, filter, bias, preluActivationWeights }, attrs) => {
    const product = forward(x, prepare(filter), attrs);
    const y = biasAndActivate(product, perChannel(bias, attrs), perChannel(preluActivationWeights, attrs), attrs);
    return leave(y, attrs);
  };

const plain: Lowering<ConvAttrs> = ({ x, filter }, attrs) => leave(forward(x, filter, attrs), attrs);
const backpropInput: Lowering<ConvAttrs> = ({ dy, filter }, attrs) => inputGradient(dy, filter, attrs);
const backpropFilter: Lowering<ConvAttrs> = ({ x, dy }, attrs) => filterGradient(x, dy, attrs.filterShape, attrs);

export const CONVOLUTIONS: KernelTable = {
  Conv2D: plain,
  Conv2DBackpropInput: backpropInput,
  Conv2DBackpropFilter: backpropFilter,
  FusedConv2D: fused((filter) => filter),

  Conv3D: plain,
  Conv3DBackpropInputV2: backpropInput,
  Conv3DBackpropFilterV2: backpropFilter,

  DepthwiseConv2dNative: ({ x, filter }, attrs: ConvAttrs) => leave(forward(x, depthwise(filter), attrs), attrs),
  DepthwiseConv2dNativeBackpropInput: ({ dy, filter }, attrs: ConvAttrs) => inputGradient(dy, depthwise(filter), attrs),
  DepthwiseConv2dNativeBackpropFilter: ({ x, dy }, attrs: ConvAttrs) =>
    reshape(filterGradient(x, dy, grouped(attrs.filterShape), attrs), attrs.filterShape),
  FusedDepthwiseConv2D: fused(depthwise),
};
