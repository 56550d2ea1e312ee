import { type Pads, pad, reachOf, type Shape, type Sliding, slice, type Value } from '@sinter/core';
import type { backend_util } from '@tensorflow/tfjs-core';

/** How tfjs slides a window over a channels-last tensor, in core's terms. */
export interface Geometry extends Sliding {
  readonly window: Shape;
  readonly places: Shape;
  /** The spatial sizes that the window slides over, after `crops`. */
  readonly spatial: Shape;
  /** Elements that no window reaches. tfjs's 3D 'same' padding can be negative, where core's cannot. */
  readonly crops: Pads | undefined;
}

type Axis = readonly [
  size: number,
  places: number,
  window: number,
  stride: number,
  dilation: number,
  before: number,
  after: number,
];

/** tfjs fixes the leading pad and the number of places. Its trailing pad is kept only where it agrees with them. */
function geometryOf(axes: readonly Axis[]): Geometry {
  const pads: [number, number][] = [];
  const crops: [number, number][] = [];
  for (const [size, places, window, stride, dilation, before, given] of axes) {
    const least = (places - 1) * stride + reachOf(window, dilation) - before - size;
    const after = given >= least && given < least + stride ? given : least;
    pads.push([Math.max(before, 0), Math.max(after, 0)]);
    crops.push([Math.max(-before, 0), least + stride <= 0 ? -after : 0]);
  }
  return {
    window: axes.map((axis) => axis[2]),
    places: axes.map((axis) => axis[1]),
    spatial: axes.map((axis, i) => axis[0] - crops[i][0] - crops[i][1]),
    strides: axes.map((axis) => axis[3]),
    dilations: axes.map((axis) => axis[4]),
    pads,
    crops: crops.some(([before, after]) => before + after > 0) ? crops : undefined,
  };
}

function planeOf(info: backend_util.Conv2DInfo | backend_util.Conv3DInfo): Axis[] {
  const { top, bottom, left, right } = info.padInfo;
  return [
    [info.inHeight, info.outHeight, info.filterHeight, info.strideHeight, info.dilationHeight, top, bottom],
    [info.inWidth, info.outWidth, info.filterWidth, info.strideWidth, info.dilationWidth, left, right],
  ];
}

export const geometry2d = (info: backend_util.Conv2DInfo): Geometry => geometryOf(planeOf(info));

export function geometry3d(info: backend_util.Conv3DInfo): Geometry {
  const { front, back } = info.padInfo;
  const depth: Axis = [
    info.inDepth,
    info.outDepth,
    info.filterDepth,
    info.strideDepth,
    info.dilationDepth,
    front,
    back,
  ];
  return geometryOf([depth, ...planeOf(info)]);
}

/** The part of a channels-last input that the windows cover. */
export function crop(x: Value, { crops, spatial }: Geometry): Value {
  if (!crops) return x;
  return slice(x, [0, ...crops.map(([before]) => before), 0], [x.shape[0], ...spatial, x.shape[x.rank - 1]]);
}

/** The gradient of `crop`. */
export const uncrop = (dx: Value, { crops }: Geometry): Value => (crops ? pad(dx, [[0, 0], ...crops, [0, 0]]) : dx);
