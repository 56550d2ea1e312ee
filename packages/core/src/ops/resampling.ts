import {
  add,
  and,
  cast,
  floor,
  less,
  lessEqual,
  minimum,
  mul,
  type Operand,
  sub,
  where,
} from '../primitives/elementwise.js';
import { gather } from '../primitives/indexing.js';
import { concat, reshape } from '../primitives/views.js';
import { axisOf } from '../shape.js';
import type { Value } from '../value.js';
import { clamp } from './arithmetic.js';
import { indexTypeFor, segmentSum } from './gathers.js';
import { expandDims, moveAxis } from './layout.js';

const between = (from: Value, to: Value, fraction: Value): Value => add(from, mul(sub(to, from), fraction));

/** The two elements that each position lies between, once it is brought within an axis, and how far from the first. */
function neighboursOf(positions: Value, length: number): { lower: Value; upper: Value; fraction: Value } {
  const inside = clamp(positions, 0, length - 1);
  const lower = cast(inside, 'int32');
  const fraction = sub(inside, floor(inside));
  // On an element itself both are that element, so that a neighbour that is not finite does not spoil it.
  return { lower, upper: minimum(add(lower, cast(less(0, fraction), 'int32')), length - 1), fraction };
}

/** Replaces an axis by its values at a vector of fractional positions, interpolated linearly. The edges extend. */
export function interpolateAxis(x: Value, along: number, positions: Value): Value {
  const axis = axisOf('interpolate', along, x.rank);
  const { lower, upper, fraction } = neighboursOf(positions, x.shape[axis]);
  const weights = reshape(cast(fraction, x.dtype), [positions.size, ...x.shape.slice(axis + 1).map(() => 1)]);
  return between(gather(x, lower, axis), gather(x, upper, axis), weights);
}

/** The gradient of a gather by a vector of indices, from an axis of `length` elements. */
export const gatherGradient = (dy: Value, axis: number, indices: Value, length: number): Value =>
  moveAxis(segmentSum(moveAxis(dy, axis, 0), indices, length), 0, axis);

/** The gradient of `interpolateAxis` for an input whose axis has `length` elements. */
export function interpolateAxisGradient(dy: Value, along: number, positions: Value, length: number): Value {
  const axis = axisOf('interpolate', along, dy.rank);
  const { lower, upper, fraction } = neighboursOf(positions, length);
  const weights = reshape(cast(fraction, dy.dtype), [positions.size, ...dy.shape.slice(axis + 1).map(() => 1)]);
  const shares = concat([mul(dy, sub(1, weights)), mul(dy, weights)], axis);
  return gatherGradient(shares, axis, concat([lower, upper], 0), length);
}

/** Places in a batch of images: an integer image number and float coordinates, which broadcast together. */
export interface ImagePoints {
  readonly image: Value;
  readonly y: Value;
  readonly x: Value;
}

/** The pixels of [N, H, W, C] at whole-numbered points, along a new last axis. Outside the image they are `fill`. */
export function pixelsAt(images: Value, { image, y, x }: ImagePoints, fill: Operand): Value {
  const [batch, height, width, channels] = images.shape;
  const dtype = indexTypeFor(batch * height * width);
  const within = (at: Value, length: number): Value => and(lessEqual(0, at), less(at, length));
  const row = add(mul(cast(image, dtype), height), cast(y, dtype));
  const pixels = gather(reshape(images, [batch * height * width, channels]), add(mul(row, width), cast(x, dtype)), 0);
  return where(expandDims(and(within(y, height), within(x, width)), -1), pixels, fill);
}

/** As `pixelsAt`, at fractional points: each blends the four pixels around it. */
export function interpolateAt(images: Value, { image, y, x }: ImagePoints, fill: Operand): Value {
  const [top, left] = [floor(y), floor(x)];
  const next = (at: Value, whole: Value): Value => add(whole, cast(less(whole, at), at.dtype));
  const fraction = (at: Value, whole: Value): Value => expandDims(cast(sub(at, whole), images.dtype), -1);
  const along = (row: Value): Value =>
    between(
      pixelsAt(images, { image, y: row, x: left }, fill),
      pixelsAt(images, { image, y: row, x: next(x, left) }, fill),
      fraction(x, left),
    );
  return between(along(top), along(next(y, top)), fraction(y, top));
}
