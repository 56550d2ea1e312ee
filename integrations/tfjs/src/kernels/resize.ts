import {
  add,
  broadcastTo,
  cast,
  gather,
  gatherGradient,
  interpolateAxis,
  interpolateAxisGradient,
  iota,
  minimum,
  mul,
  reshape,
  sub,
  sum,
  type Value,
} from '@sinter/core';
import type { ResizeBilinearAttrs } from '@tensorflow/tfjs-core';
import type { KernelTable } from '../kernel.js';
import { asFloat } from './dtypes.js';

type ResizeAttrs = ResizeBilinearAttrs;

/**
 * Where each of `to` pixels lies among `from`. tfjs works these out in doubles, and a float may round the other way.
 */
function sourcesOf(from: number, to: number, { alignCorners, halfPixelCenters }: ResizeAttrs): Value {
  const ratio = alignCorners && to > 1 ? (from - 1) / (to - 1) : from / to;
  const pixels = cast(iota(to), 'float64');
  return mul(halfPixelCenters ? add(pixels, 0.5) : pixels, ratio);
}

function positionsOf(from: number, to: number, attrs: ResizeAttrs): Value {
  const sources = sourcesOf(from, to, attrs);
  return attrs.halfPixelCenters ? sub(sources, 0.5) : sources;
}

function nearestOf(from: number, to: number, attrs: ResizeAttrs): Value {
  const sources = sourcesOf(from, to, attrs);
  return minimum(cast(attrs.alignCorners ? add(sources, 0.5) : sources, 'int32'), from - 1);
}

/** Whether each pixel is only repeated, as in an upsampling layer. That needs neither indices nor atomic additions. */
const repeats = (from: number, to: number, attrs: ResizeAttrs): boolean => !attrs.alignCorners && to % from === 0;

function nearestAlong(x: Value, axis: number, to: number, attrs: ResizeAttrs): Value {
  const from = x.shape[axis];
  if (!repeats(from, to, attrs)) return gather(x, nearestOf(from, to, attrs), axis);
  const spaced = reshape(x, x.shape.toSpliced(axis + 1, 0, 1));
  return reshape(broadcastTo(spaced, spaced.shape.with(axis + 1, to / from)), x.shape.with(axis, to));
}

function nearestGradientAlong(dy: Value, axis: number, from: number, attrs: ResizeAttrs): Value {
  const to = dy.shape[axis];
  if (!repeats(from, to, attrs)) return gatherGradient(dy, axis, nearestOf(from, to, attrs), from);
  return sum(reshape(dy, dy.shape.toSpliced(axis, 1, from, to / from)), [axis + 1]);
}

const WIDTH_THEN_HEIGHT = [2, 1];

export const RESIZING: KernelTable = {
  ResizeBilinear: ({ images }, attrs: ResizeAttrs) =>
    WIDTH_THEN_HEIGHT.reduce(
      (y, axis) => interpolateAxis(y, axis, positionsOf(y.shape[axis], attrs.size[axis - 1], attrs)),
      asFloat(images),
    ),
  ResizeBilinearGrad: ({ images, dy }, attrs: ResizeAttrs) =>
    WIDTH_THEN_HEIGHT.reduce((dx, axis) => {
      const from = images.shape[axis];
      return interpolateAxisGradient(dx, axis, positionsOf(from, dx.shape[axis], attrs), from);
    }, asFloat(dy)),
  ResizeNearestNeighbor: ({ images }, attrs: ResizeAttrs) =>
    WIDTH_THEN_HEIGHT.reduce((y, axis) => nearestAlong(y, axis, attrs.size[axis - 1], attrs), images),
  ResizeNearestNeighborGrad: ({ images, dy }, attrs: ResizeAttrs) =>
    WIDTH_THEN_HEIGHT.reduce((dx, axis) => nearestGradientAlong(dx, axis, images.shape[axis], attrs), asFloat(dy)),
};
