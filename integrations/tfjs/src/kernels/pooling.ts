import {
  add,
  argmax,
  averagePool,
  averagePoolGradient,
  cast,
  div,
  equal,
  fold,
  iota,
  isNotANumber,
  max,
  maxPool,
  maxPoolGradient,
  mul,
  poolDivisor,
  rem,
  reshape,
  sameShape,
  sizeOf,
  spatialOf,
  sum,
  toLargest,
  unfold,
  type Value,
  where,
  windowAxes,
} from '@sinter/core';
import {
  backend_util,
  type Dilation2DAttrs,
  type MaxPool3DAttrs,
  type MaxPoolAttrs,
  type MaxPoolWithArgmaxAttrs,
} from '@tensorflow/tfjs-core';
import type { KernelTable, Lowering } from '../kernel.js';
import { asFloat, throughFloat } from './dtypes.js';
import { crop, type Geometry, geometry2d, geometry3d, uncrop } from './geometry.js';

type PoolAttrs = MaxPoolAttrs | MaxPool3DAttrs;

function describe({ shape }: Value, attrs: PoolAttrs): Geometry {
  if (shape.length === 4) {
    const { filterSize, strides, pad, dimRoundingMode } = attrs as MaxPoolAttrs;
    const input = shape as [number, number, number, number];
    return geometry2d(backend_util.computePool2DInfo(input, filterSize, strides, 1, pad, dimRoundingMode));
  }
  const { filterSize, strides, pad, dimRoundingMode } = attrs as MaxPool3DAttrs;
  const input = shape as [number, number, number, number, number];
  return geometry3d(backend_util.computePool3DInfo(input, filterSize, strides, 1, pad, dimRoundingMode));
}

/** tfjs finds a largest element by comparing with `>`, so NaN never wins. */
export const withoutNaN = (x: Value, instead = -Infinity): Value =>
  x.dtype === 'float32' ? where(isNotANumber(x), instead, x) : x;

/** In 2D, tfjs skips a window of one element that keeps the shape, even if it is padded and strided. */
const isPassedThrough = (x: Value, { window, places }: Geometry): boolean =>
  x.rank === 4 && sizeOf(window) === 1 && sameShape(places, spatialOf(x.shape));

const largest: Lowering<PoolAttrs> = ({ x }, attrs) => {
  const geometry = describe(x, attrs);
  if (isPassedThrough(x, geometry)) return x;
  return maxPool(withoutNaN(crop(x, geometry)), geometry.window, geometry);
};

const average: Lowering<PoolAttrs> = ({ x }, attrs) => {
  const geometry = describe(x, attrs);
  if (isPassedThrough(x, geometry)) return x;
  const { window, pads } = geometry;
  return throughFloat(crop(x, geometry), (y) => {
    const means = averagePool(y, window, geometry);
    // A window that holds only padding gives NaN in 2D, and 0 in 3D.
    const canBeEmpty = x.rank === 5 && pads.some((pair, axis) => Math.max(...pair) >= window[axis]);
    return canBeEmpty ? where(equal(poolDivisor(y, window, geometry), 0), 0, means) : means;
  });
};

const largestGradient =
  (ties: 'first' | 'last'): Lowering<PoolAttrs> =>
  ({ input, dy }, attrs) => {
    const geometry = describe(input, attrs);
    const x = withoutNaN(crop(input, geometry));
    return uncrop(maxPoolGradient(x, asFloat(dy), geometry.window, { ...geometry, ties }), geometry);
  };

const averageGradient: Lowering<PoolAttrs> = ({ input, dy }, attrs) => {
  const geometry = describe(input, attrs);
  // tfjs divides by the whole window here, padding included, though its forward pass does not.
  const options = { ...geometry, countedPads: geometry.pads };
  return uncrop(averagePoolGradient(asFloat(crop(input, geometry)), asFloat(dy), geometry.window, options), geometry);
};

/** The largest elements, and their positions in the flattened image or batch. */
const largestWithPositions: Lowering<MaxPoolWithArgmaxAttrs> = ({ x }, attrs) => {
  const geometry = describe(x, attrs);
  const { window, places, strides, pads } = geometry;
  const [batch, height, width, channels] = x.shape;
  const windows = unfold(withoutNaN(asFloat(crop(x, geometry))), window, geometry, -Infinity);
  const tap = argmax(windows, windowAxes(window));
  const corners = (axis: number): Value => add(mul(iota(places[axis]), strides[axis]), -pads[axis][0]);
  const row = add(reshape(corners(0), [places[0], 1, 1]), div(tap, window[1]));
  const column = add(reshape(corners(1), [places[1], 1]), rem(tap, window[1]));
  const image = attrs.includeBatchInIndex ? mul(reshape(iota(batch), [batch, 1, 1, 1]), height) : 0;
  const positions = add(mul(add(mul(add(row, image), width), column), channels), iota(channels));
  return [maxPool(withoutNaN(crop(x, geometry)), window, geometry), positions];
};

/** Greyscale dilation is the largest of each window once the filter is added to it. */
function raisedWindows(x: Value, filter: Value, { strides, pad, dilations }: Dilation2DAttrs): [Value, Geometry] {
  const [input, taps] = [x.shape as [number, number, number, number], filter.shape as [number, number, number]];
  const geometry = geometry2d(backend_util.computeDilation2DInfo(input, taps, strides, pad, 'NHWC', dilations));
  const windows = unfold(asFloat(crop(x, geometry)), geometry.window, geometry, -Infinity);
  return [withoutNaN(add(windows, asFloat(filter))), geometry];
}

export const POOLING: KernelTable = {
  MaxPool: largest,
  MaxPool3D: largest,
  AvgPool: average,
  AvgPool3D: average,
  // tfjs gives the gradient to the first of equal elements in 2D, and to the last in 3D.
  MaxPoolGrad: largestGradient('first'),
  MaxPool3DGrad: largestGradient('last'),
  AvgPoolGrad: averageGradient,
  AvgPool3DGrad: averageGradient,
  MaxPoolWithArgmax: largestWithPositions,

  Dilation2D: ({ x, filter }, attrs: Dilation2DAttrs) => {
    const [windows, { window }] = raisedWindows(x, filter, attrs);
    return cast(max(windows, windowAxes(window)), x.dtype);
  },
  Dilation2DBackpropInput: ({ x, filter, dy }, attrs: Dilation2DAttrs) => {
    const [windows, geometry] = raisedWindows(x, filter, attrs);
    return uncrop(fold(toLargest(windows, geometry.window, dy), geometry.spatial, geometry), geometry);
  },
  Dilation2DBackpropFilter: ({ x, filter, dy }, attrs: Dilation2DAttrs) => {
    const [windows, { window }] = raisedWindows(x, filter, attrs);
    return sum(toLargest(windows, window, dy), [0, 1, 2]);
  },
};
