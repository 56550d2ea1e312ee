// Interpolation of any order, in any number of dimensions. The taps are an axis that is summed, so each is one kernel.

import { accumulatorOf } from '../dtype.js';
import { invalid } from '../errors.js';
import {
  abs,
  add,
  cast,
  floor,
  lessEqual,
  minimum,
  mul,
  neg,
  type Operand,
  rem,
  round,
  sub,
  where,
} from '../primitives/elementwise.js';
import { gather } from '../primitives/indexing.js';
import { full, iota, scalarOf } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { spatialOf } from '../primitives/windows.js';
import { axesUpTo, axisOf, equalDims } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { expandDims, narrow, squeeze } from './layout.js';
import { pixelsAt } from './resampling.js';
import { inFullWidth, sum } from './statistics.js';

export type Interpolation = 'nearest' | 'linear' | 'cubic';

/**
 * What lies outside an image: zeros, its nearest edge, or its mirror image. `reflect` mirrors it about the centres of
 * its outer pixels, and `symmetric` about their edges.
 */
export type Extension = 'zeros' | 'edge' | 'reflect' | 'symmetric';

/** Replaces an axis by weighted sums of its elements. `indices` and `weights` are [length, taps]. */
export function filterAxis(x: Value, along: number, indices: Value, weights: Value): Value {
  const axis = axisOf('filterAxis', along, x.rank);
  const spread = reshape(weights, [...weights.dims, ...x.dims.slice(axis + 1).fill(1)]);
  return inFullWidth(x, (wide) => sum(mul(gather(wide, indices, axis), cast(spread, wide.dtype)), [axis + 1]));
}

const polynomial = (x: Value, [first, ...rest]: readonly number[]): Value =>
  rest.reduce((total, coefficient) => add(mul(total, x), coefficient), full([], first, x.dtype));

/** Keys's cubic kernel with the parameter `a`, at distances from 0 to 2. */
export function cubicWeights(distance: Value, a: number): Value {
  const near = polynomial(distance, [a + 2, -(a + 3), 0, 1]);
  return where(lessEqual(distance, 1), near, polynomial(distance, [a, -5 * a, 8 * a, -4 * a]));
}

/** From a position to the taps that are `steps` past its floor. Unlike `abs`, it has a slope on a whole position too. */
function distanceToTaps(centre: Value, steps: Value): Value {
  const apart = sub(sub(centre, floor(centre)), steps);
  return where(lessEqual(steps, 0), apart, neg(apart));
}

/** The whole positions that each position draws on, along a new last axis, and their weights. */
function tapsOf(positions: Value, interpolation: Interpolation): { at: Value; weights?: Value } {
  const centre = expandDims(positions, -1);
  if (interpolation === 'nearest') return { at: round(centre) };
  const count = interpolation === 'linear' ? 2 : 4;
  const steps = cast(sub(iota(count), count / 2 - 1), positions.dtype);
  const distance = distanceToTaps(centre, steps);
  const at = add(floor(centre), steps);
  if (interpolation === 'linear') return { at, weights: sub(1, distance) };
  return { at, weights: cubicWeights(distance, -0.75) };
}

/** Brings whole positions within an axis, if the extension is a mirror image. */
function mirrored(at: Value, length: Dim, extension: Extension): Value {
  if (extension === 'zeros' || extension === 'edge' || length === 1) return at;
  const shift = extension === 'symmetric' ? 0.5 : 0;
  const period = dim.max(1, dim.mul(2, extension === 'symmetric' ? length : dim.sub(length, 1)));
  const phase = rem(abs(add(at, shift)), period);
  return sub(minimum(phase, sub(period, phase)), shift);
}

/**
 * Samples each image of [N, ...spatial, C] at its own points, giving [N, points, C]. `positions` holds one [N, points]
 * for each spatial axis, in pixels, and in at least 32 bits.
 */
export function sampleImages(
  images: Value,
  positions: readonly Value[],
  interpolation: Interpolation,
  extension: Extension,
): Value {
  const spatial = spatialOf(images.dims);
  const [batch, points] = positions[0].dims;
  const ones = spatial.map(() => 1);

  // Each spatial axis has an axis of taps: [N, points, ...taps].
  const places: Value[] = [];
  let weights: Value | undefined;
  for (const [axis, length] of spatial.entries()) {
    const taps = tapsOf(positions[axis], interpolation);
    const placed = (x: Value): Value => reshape(x, [batch, points, ...ones.with(axis, x.shape[2])]);
    places.push(mirrored(placed(taps.at), length, extension));
    if (taps.weights) weights = weights ? mul(weights, placed(taps.weights)) : placed(taps.weights);
  }

  const image = reshape(iota(batch), [batch, 1, ...ones]);
  const values = pixelsAt(images, { image, positions: places }, extension === 'zeros' ? 0 : undefined);
  if (!weights) return reshape(values, [batch, points, images.dims[images.rank - 1]]);
  const dtype = accumulatorOf(images.dtype);
  const terms = mul(cast(values, dtype), cast(expandDims(weights, -1), dtype));
  return cast(sum(terms, axesUpTo(2 + spatial.length).slice(2)), images.dtype);
}

/**
 * Samples [N, ...spatial, C] at `grid`, [N, ...places, axes], giving [N, ...places, C]. A point lists its coordinates
 * innermost first, each from −1 to 1, in at least 32 bits.
 */
export function gridSample(
  images: Value,
  grid: Value,
  interpolation: Interpolation,
  extension: Extension,
  alignCorners: boolean,
): Value {
  const [batch, spatial, places] = [images.dims[0], spatialOf(images.dims), grid.dims.slice(1, -1)];
  if (images.rank < 3 || grid.rank !== images.rank || !equalDims(grid.dims, [batch, ...places, spatial.length])) {
    invalid('gridSample', "the grid must have the input's rank and batch, and a coordinate for each spatial axis");
  }
  const points = reshape(grid, [batch, dim.product(places), spatial.length]);
  const halfOf = (size: Dim): Operand => (dim.isSymbolic(size) ? mul(scalarOf(size, points.dtype), 0.5) : size / 2);
  const positions = spatial.map((length, axis) => {
    const shifted = add(squeeze(narrow(points, 2, spatial.length - 1 - axis, 1), [2]), 1);
    return alignCorners ? mul(shifted, halfOf(dim.sub(length, 1))) : sub(mul(shifted, halfOf(length)), 0.5);
  });
  const y = sampleImages(images, positions, interpolation, extension);
  return reshape(y, [batch, ...places, images.dims[images.rank - 1]]);
}
