import {
  add,
  and,
  cast,
  clamp,
  div,
  equal,
  expandDims,
  floor,
  type ImagePoints,
  interpolateAt,
  invalid,
  iota,
  less,
  lessEqual,
  literal,
  mod,
  mul,
  narrow,
  neg,
  type Operand,
  pixelsAt,
  reshape,
  reverse,
  sub,
  trunc,
  type Value,
  where,
  withinLimit,
} from '@sinter/core';
import {
  backend_util,
  type CropAndResizeAttrs,
  type RotateWithOffsetAttrs,
  type TransformAttrs,
} from '@tensorflow/tfjs-core';
import type { KernelTable, Lowering } from '../kernel.js';
import { asFloat, throughFloat } from './dtypes.js';

// Coordinates are doubles, as in tfjs. In floats, a box that ends on the last pixel may round to beyond it.
const precise = (x: Value): Value => cast(x, 'float64');

const rowNumbers = (height: number): Value => reshape(precise(iota(height)), [height, 1]);
const columnNumbers = (width: number): Value => precise(iota(width));
const imageNumbers = (batch: number): Value => reshape(iota(batch), [batch, 1, 1]);

/** One column of a table with a row for each image, to broadcast against [N, H, W]. */
const columnOf = (table: Value, column: number): Value =>
  reshape(precise(narrow(table, 1, column, 1)), [table.shape[0], 1, 1]);

const roundedUp = (at: Value): Value => floor(add(at, 0.5));

function sample(images: Value, points: ImagePoints, method: string, fill: Operand): Value {
  if (method === 'bilinear') return interpolateAt(images, points, fill);
  if (method !== 'nearest') invalid('image sampling', `the method must be 'nearest' or 'bilinear', not '${method}'`);
  return pixelsAt(images, { ...points, positions: points.positions.map(roundedUp) }, fill);
}

const cropAndResize: Lowering<CropAndResizeAttrs> = ({ image, boxes, boxInd }, attrs) => {
  const { cropSize, method, extrapolationValue } = attrs;
  const [y, x] = [rowNumbers(cropSize[0]), columnNumbers(cropSize[1])].map((steps, axis) => {
    const [from, to, last] = [columnOf(boxes, axis), columnOf(boxes, axis + 2), image.shape[axis + 1] - 1];
    if (cropSize[axis] === 1) return mul(add(from, to), last / 2);
    return add(mul(from, last), div(mul(steps, mul(sub(to, from), last)), cropSize[axis] - 1));
  });
  const within = (at: Value, length: number): Value => and(lessEqual(0, at), lessEqual(at, length - 1));
  const sources = reshape(boxInd, [boxInd.size, 1, 1]);
  const inside = and(within(y, image.shape[1]), within(x, image.shape[2]));
  const pixels = sample(asFloat(image), { image: sources, positions: [y, x] }, method, 0);
  const crops = where(expandDims(inside, -1), pixels, extrapolationValue);
  return where(expandDims(within(sources, image.shape[0]), -1), crops, 0);
};

const rotate: Lowering<RotateWithOffsetAttrs> = ({ image }, { radians, fillValue, center }, context) => {
  const [batch, height, width, channels] = image.shape;
  const [centerX, centerY, sine, cosine] = [
    ...backend_util.getImageCenter(center, height, width),
    Math.sin(radians),
    Math.cos(radians),
  ].map((number) => context.scalar(number, 'float64'));
  const [across, down] = [sub(columnNumbers(width), centerX), sub(rowNumbers(height), centerY)];
  const x = add(sub(mul(across, cosine), mul(down, sine)), centerX);
  const y = add(add(mul(across, sine), mul(down, cosine)), centerY);
  // A colour has three channels, and the fourth is then opaque.
  const colour = (channel: number): number => (typeof fillValue === 'number' ? fillValue : (fillValue[channel] ?? 255));
  const fill = context.data(
    new Float32Array(withinLimit('rotateWithOffset', channels, 'numbers')).map((_, channel) => colour(channel)),
    [channels],
    'float32',
  );
  return throughFloat(image, (pixels) =>
    sample(pixels, { image: imageNumbers(batch), positions: [y, x] }, 'nearest', fill),
  );
};

/** Brings a coordinate into an axis as `fillMode` says. The periods are tfjs's, odd as `wrap`'s is. */
function bringInside(at: Value, length: number, fillMode: TransformAttrs['fillMode']): Value {
  const last = length - 1;
  if (fillMode === 'nearest' || (length === 1 && fillMode !== 'constant')) return clamp(at, 0, last);
  if (fillMode === 'reflect') {
    const wrapped = mod(at, literal(2 * length, at.dtype));
    return clamp(where(less(wrapped, length), wrapped, sub(2 * length - 1, wrapped)), 0, last);
  }
  if (fillMode !== 'wrap') return at;
  const raised = add(at, mul(add(trunc(div(neg(at), last)), 1), length));
  const lowered = sub(at, mul(trunc(div(at, last)), length));
  return clamp(where(less(at, 0), raised, where(less(last, at), lowered, at)), 0, last);
}

const transform: Lowering<TransformAttrs> = ({ image, transforms }, attrs) => {
  const [batch, height, width] = image.shape;
  const [outHeight, outWidth] = attrs.outputShape ?? [height, width];
  const linear = (first: number): Value =>
    add(
      mul(columnOf(transforms, first), columnNumbers(outWidth)),
      mul(columnOf(transforms, first + 1), rowNumbers(outHeight)),
    );
  const depth = add(linear(6), 1);
  const x = bringInside(div(add(linear(0), columnOf(transforms, 2)), depth), width, attrs.fillMode);
  const y = bringInside(div(add(linear(3), columnOf(transforms, 5)), depth), height, attrs.fillMode);
  return throughFloat(image, (pixels) => {
    const warped = sample(
      pixels,
      { image: imageNumbers(batch), positions: [y, x] },
      attrs.interpolation,
      attrs.fillValue,
    );
    return where(expandDims(equal(depth, 0), -1), attrs.fillValue, warped);
  });
};

export const WARPING: KernelTable = {
  CropAndResize: cropAndResize,
  FlipLeftRight: ({ image }) => reverse(image, [2]),
  RotateWithOffset: rotate,
  Transform: transform,
};
