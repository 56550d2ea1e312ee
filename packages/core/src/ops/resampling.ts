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
import { spatialOf } from '../primitives/windows.js';
import { axisOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { clamp } from './arithmetic.js';
import { indexTypeFor, segmentSum } from './gathers.js';
import { expandDims, moveAxis } from './layout.js';

const between = (from: Value, to: Value, fraction: Value): Value => add(from, mul(sub(to, from), fraction));

/** The two elements that each position lies between, once it is brought within an axis, and how far from the first. */
function neighboursOf(positions: Value, length: Dim): { lower: Value; upper: Value; fraction: Value } {
  const inside = clamp(positions, 0, dim.sub(length, 1));
  const lower = cast(inside, 'int32');
  const fraction = sub(inside, floor(inside));
  // On an element itself both are that element, so that a neighbour that is not finite does not spoil it.
  return { lower, upper: minimum(add(lower, cast(less(0, fraction), 'int32')), dim.sub(length, 1)), fraction };
}

/** Replaces an axis by its values at a vector of fractional positions, interpolated linearly. The edges extend. */
export function interpolateAxis(x: Value, along: number, positions: Value): Value {
  const axis = axisOf('interpolate', along, x.rank);
  const { lower, upper, fraction } = neighboursOf(positions, x.dims[axis]);
  const weights = reshape(cast(fraction, x.dtype), [positions.numel, ...x.dims.slice(axis + 1).map(() => 1)]);
  return between(gather(x, lower, axis), gather(x, upper, axis), weights);
}

/** The gradient of a gather by a vector of indices, from an axis of `length` elements. */
export const gatherGradient = (dy: Value, axis: number, indices: Value, length: Dim): Value =>
  moveAxis(segmentSum(moveAxis(dy, axis, 0), indices, length), 0, axis);

/** The gradient of `interpolateAxis` for an input whose axis has `length` elements. */
export function interpolateAxisGradient(dy: Value, along: number, positions: Value, length: Dim): Value {
  const axis = axisOf('interpolate', along, dy.rank);
  const { lower, upper, fraction } = neighboursOf(positions, length);
  const weights = reshape(cast(fraction, dy.dtype), [positions.numel, ...dy.dims.slice(axis + 1).map(() => 1)]);
  const shares = concat([mul(dy, sub(1, weights)), mul(dy, weights)], axis);
  return gatherGradient(shares, axis, concat([lower, upper], 0), length);
}

/** Places in a batch of images: an integer image number and float positions, which all broadcast together. */
export interface ImagePoints {
  readonly image: Value;
  /** One for each spatial axis, in pixels. */
  readonly positions: readonly Value[];
}

/**
 * The pixels of [N, ...spatial, C] at whole-numbered points, along a new last axis. Outside the image they are `fill`,
 * or without one the nearest edge.
 */
export function pixelsAt(images: Value, { image, positions }: ImagePoints, fill?: Operand): Value {
  const spatial = spatialOf(images.dims);
  const table = reshape(images, [dim.product(images.dims.slice(0, -1)), images.dims[images.rank - 1]]);
  const dtype = indexTypeFor(table.dims[0]);
  // Positions are clamped as floats, so that a far one cannot overflow.
  const rows = positions.reduce(
    (row, at, axis) => add(mul(row, spatial[axis]), cast(clamp(at, 0, dim.sub(spatial[axis], 1)), dtype)),
    cast(image, dtype),
  );
  const pixels = gather(table, rows, 0);
  if (fill === undefined) return pixels;
  const within = positions.map((at, axis) => and(lessEqual(0, at), less(at, spatial[axis])));
  const inside = within.reduce((a, b) => and(a, b));
  return where(expandDims(inside, -1), pixels, fill);
}

/**
 * As `pixelsAt`, at fractional points. Unlike the weighted sum of `sampleImages`, the blend is exact on a pixel and
 * among equal ones, which an image of integers needs.
 */
export function interpolateAt(images: Value, { image, positions }: ImagePoints, fill: Operand): Value {
  const blend = (...chosen: Value[]): Value => {
    if (chosen.length === positions.length) return pixelsAt(images, { image, positions: chosen }, fill);
    const at = positions[chosen.length];
    const lower = floor(at);
    const upper = add(lower, cast(less(lower, at), at.dtype));
    const fraction = expandDims(cast(sub(at, lower), images.dtype), -1);
    return between(blend(...chosen, lower), blend(...chosen, upper), fraction);
  };
  return blend();
}
