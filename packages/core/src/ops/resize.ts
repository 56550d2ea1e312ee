// Resizing, one axis at a time. The source of each element is computed on the device, so nothing is kept for a length.

import { accumulatorOf } from '../dtype.js';
import {
  abs,
  add,
  and,
  cast,
  div,
  equal,
  floor,
  less,
  lessEqual,
  maximum,
  minimum,
  mul,
  rem,
  sub,
  where,
} from '../primitives/elementwise.js';
import { gather } from '../primitives/indexing.js';
import { iota, scalarOf } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { clamp } from './arithmetic.js';
import { indexTypeFor } from './gathers.js';
import { cubicWeights, filterAxis, type Interpolation } from './interpolation.js';
import { repeatEach, toChannelsFirst, toChannelsLast } from './layout.js';
import {
  type AxisResize,
  type CoordinateTransform,
  type NearestRounding,
  repeatsOf,
  roundToNearest,
  sourcePositions,
} from './resize-coordinates.js';
import { inFullWidth, sum } from './statistics.js';

export interface ResizeOptions {
  readonly interpolation: Interpolation;
  readonly transform: CoordinateTransform;
  readonly rounding: NearestRounding;
  /** The parameter of Keys's cubic kernel. */
  readonly cubicCoefficient: number;
  /** Widens the kernel by as much as an axis shrinks. */
  readonly antialias: boolean;
  /** Gives no weight to the taps outside the input, which otherwise repeat its edge. */
  readonly excludeOutside: boolean;
  /** What a crop gives outside the input. */
  readonly fill: number;
}

type Locate = (indices: Value, axis: AxisResize) => Value;
type Pass = (x: Value, along: number, axis: AxisResize, locate: Locate, options: ResizeOptions) => Value;

/** Whole positions as indices. A gather clamps them to its axis. */
const asIndices = (positions: Value, { from }: AxisResize): Value => cast(positions, indexTypeFor(from));

const nearest: Pass = (x, along, axis, locate, { transform, rounding }) => {
  const repeats = repeatsOf(axis, transform, rounding);
  if (!repeats) return gather(x, asIndices(roundToNearest(locate(iota(axis.to), axis), axis, rounding), axis), along);
  return repeatEach(x, along, repeats);
};

const filtered: Pass = (x, along, axis, locate, options) => {
  const { interpolation, antialias, excludeOutside } = options;
  const dtype = accumulatorOf(x.dtype);
  const reach = interpolation === 'linear' ? 1 : 2;
  const widened = (scale: number): number => Math.ceil(reach / Math.min(scale, 1));
  const half = antialias ? dim.derive(`reach${reach}`, widened, [axis.scale.host], 1) : reach;
  const taps = dim.mul(2, half);
  // With one counter for the whole table, its indices and its weights are one step.
  const cells = reshape(iota(dim.mul(axis.to, taps)), [axis.to, taps]);
  const centre = cast(locate(div(cells, taps), axis), dtype);
  const steps = cast(sub(rem(cells, taps), dim.sub(half, 1)), dtype);
  const at = add(floor(centre), steps);
  const apart = abs(sub(centre, at));
  const distance = antialias ? mul(apart, minimum(cast(axis.scale.device, dtype), 1)) : apart;
  let weights =
    reach === 1 ? maximum(sub(1, distance), 0) : cubicWeights(minimum(distance, 2), options.cubicCoefficient);
  if (excludeOutside) weights = where(and(lessEqual(0, at), less(at, axis.from)), weights, 0);
  if (excludeOutside || antialias) weights = div(weights, sum(weights, [1], true));
  return filterAxis(x, along, asIndices(at, axis), weights);
};

/** As a device's bool, whether the axes all keep their lengths. It is undefined if they never do. */
function keepLengths(axes: readonly AxisResize[]): Value | undefined {
  if (axes.some(({ from, to }) => dim.provesLess(from, to) || dim.provesLess(to, from))) return undefined;
  return axes.map(({ from, to }) => equal(scalarOf(from, 'int64'), to)).reduce((a, b) => and(a, b));
}

/** Resizes the given axes. A tensor whose shape stays as it is keeps its elements, whatever the scales are. */
export function resize(x: Value, given: readonly AxisResize[], options: ResizeOptions): Value {
  const isCrop = options.transform === 'crop';
  if (given.length === 0 || (!isCrop && given.every(({ from, to }) => dim.same(from, to)))) return x;
  // Shrinking first keeps what lies between the passes small.
  const axes = given.toSorted((a, b) => dim.hint(a.scale.host) - dim.hint(b.scale.host));
  const isUnchanged = isCrop ? undefined : keepLengths(axes);
  const locate: Locate = (indices, axis) => sourcePositions(indices, axis, options.transform, isUnchanged);
  // An image is resized channels-last, as the convolutions on each side of it hold it.
  const isImage = x.rank > 2 && axes.every(({ axis }) => axis >= 2);
  const passes = (input: Value, pass: Pass): Value => {
    const y = axes.reduce(
      (partial, axis) => pass(partial, axis.axis - Number(isImage), axis, locate, options),
      isImage ? toChannelsLast(input) : input,
    );
    return isImage ? toChannelsFirst(y) : y;
  };
  const y = options.interpolation === 'nearest' ? passes(x, nearest) : inFullWidth(x, (wide) => passes(wide, filtered));
  if (!isCrop) return y;
  return axes.reduce((partial, each) => {
    const { axis, from, to } = each;
    const positions = locate(iota(to), each);
    const inside = equal(clamp(positions, 0, dim.sub(from, 1)), positions);
    return where(reshape(inside, [to, ...x.dims.slice(axis + 1).fill(1)]), partial, options.fill);
  }, y);
}
