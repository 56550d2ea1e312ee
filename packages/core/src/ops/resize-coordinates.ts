// Where the elements of a resized axis lie in the input. The arithmetic is float32's, since its rounding decides lengths
// and nearest elements.

import {
  abs,
  add,
  cast,
  ceil,
  div,
  equal,
  floor,
  less,
  lessEqual,
  maximum,
  minimum,
  mul,
  or,
  round,
  sub,
  where,
} from '../primitives/elementwise.js';
import { literal, scalarOf } from '../primitives/sources.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

/** One float32, as the host and as the device have it. A symbolic one is no whole number, so it cannot be an operand. */
export interface ResizeScale {
  readonly host: Dim;
  readonly device: Value;
}

export interface AxisResize {
  readonly axis: number;
  readonly from: Dim;
  readonly to: Dim;
  readonly scale: ResizeScale;
  /** The start and the end of the part that a crop takes, as float32 scalars from 0 to 1. By default it takes all. */
  readonly region?: readonly [Value, Value];
}

export type CoordinateTransform = keyof typeof TRANSFORMS;

/** `byScale` rounds up where an axis shrinks, and down elsewhere. */
export type NearestRounding = 'halfDown' | 'halfUp' | 'floor' | 'ceil' | 'byScale';

/** A float32 holds every whole number up to this. */
const MAX_EXACT_FLOAT = 2 ** 24;
/** A position this near to the middle of two elements is a tie. */
const TIE_WIDTH = 1e-6;

const float = (size: Dim): Value => scalarOf(size, 'float32');
const double = (x: Value): Value => cast(x, 'float64');

export const fixedScale = (scale: number): ResizeScale => ({ host: scale, device: literal(scale, 'float32') });

/** The scale that takes one length to another. */
export function scaleBetween(from: Dim, to: Dim): ResizeScale {
  const whole = dim.same(from, to) ? 1 : dim.isSymbolic(from) ? dim.exactDiv(to, from) : undefined;
  const host = typeof whole === 'number' ? whole : dim.derive('ratio', (a, b) => Math.fround(b / a), [from, to]);
  return typeof host === 'number' ? fixedScale(host) : { host, device: div(float(to), float(from)) };
}

/** The smallest or the largest of several scales. */
export function extremeScale(which: 'min' | 'max', scales: readonly ResizeScale[]): ResizeScale {
  const host = dim.derive(
    `${which}Scale`,
    Math[which],
    scales.map((scale) => scale.host),
  );
  if (typeof host === 'number') return fixedScale(host);
  return {
    host,
    device: scales.map(({ device }) => device).reduce((a, b) => (which === 'min' ? minimum : maximum)(a, b)),
  };
}

/** A length times a scale, made whole. */
export function scaledLength(length: Dim, { host }: ResizeScale, rounding: 'floor' | 'round'): Dim {
  if (typeof host === 'number' && dim.isSymbolic(length) && rounding === 'floor') {
    // A product that float32 holds exactly stays a polynomial, which later sizes can be compared with.
    const divisor = [1, 2, 4, 8, 16, 32].find((power) => Number.isInteger(host * power));
    const product = divisor && dim.mul(length, host * divisor);
    if (divisor && product && dim.atMost(product, MAX_EXACT_FLOAT)) return dim.floorDiv(product, divisor);
  }
  return dim.derive(`${rounding}Scaled`, (size, scale) => Math[rounding](Math.fround(size * scale)), [length, host]);
}

const centres = (at: Value, { scale }: AxisResize): Value => div(add(at, 0.5), scale.device);

/** `positions`, or `alone` if the result has one element. */
function unlessSingle({ to }: AxisResize, positions: Value, alone: Value): Value {
  return dim.provesLess(1, to) ? positions : where(less(1, float(to)), positions, alone);
}

const acrossCorners = (at: Value, { from, to }: AxisResize): Value =>
  div(mul(at, dim.sub(from, 1)), dim.max(1, dim.sub(to, 1)));

const TRANSFORMS = {
  asymmetric: (at, { scale }) => div(at, scale.device),
  centres,
  halfPixel: (at, axis) => sub(centres(at, axis), 0.5),
  halfPixelOrFirst: (at, axis) => unlessSingle(axis, sub(centres(at, axis), 0.5), float(0)),
  halfPixelSymmetric(at, { from, to, scale }) {
    const offset = mul(mul(float(from), 0.5), sub(1, div(to, mul(scale.device, from))));
    return cast(sub(add(double(offset), div(add(double(at), 0.5), double(scale.device))), 0.5), 'float32');
  },
  alignCorners: acrossCorners,
  crop(at, axis) {
    const [start, end] = axis.region ?? [float(0), float(1)];
    const last = dim.sub(axis.from, 1);
    const positions = add(mul(start, last), acrossCorners(mul(at, sub(end, start)), axis));
    return unlessSingle(axis, positions, mul(mul(add(start, end), 0.5), last));
  },
} satisfies Record<string, (at: Value, axis: AxisResize) => Value>;

/** Where the result's elements at `indices` lie in the input, in the scale's dtype. Nothing moves if `isUnchanged` is true. */
export function sourcePositions(
  indices: Value,
  axis: AxisResize,
  transform: CoordinateTransform,
  isUnchanged?: Value,
): Value {
  const at = cast(indices, axis.scale.device.dtype);
  const positions = TRANSFORMS[transform](at, axis);
  // Among the transforms that keep the whole axis, this one alone moves it at a scale of 1.
  const isUnscaled =
    transform === 'centres' && dim.isSymbolic(axis.scale.host) ? equal(axis.scale.device, 1) : undefined;
  const stays = isUnchanged && isUnscaled ? or(isUnchanged, isUnscaled) : (isUnchanged ?? isUnscaled);
  return stays ? where(stays, at, positions) : positions;
}

export function roundToNearest(positions: Value, { scale }: AxisResize, rounding: NearestRounding): Value {
  const [below, above] = [floor(positions), ceil(positions)];
  if (rounding === 'byScale') return where(less(scale.device, 1), above, below);
  if (rounding === 'floor' || rounding === 'ceil') return rounding === 'floor' ? below : above;
  const isTie = lessEqual(abs(sub(sub(positions, below), 0.5)), TIE_WIDTH);
  return where(isTie, rounding === 'halfUp' ? above : below, round(positions));
}

/** Up to these, float32's error is too small to carry a position into the next element. */
const MAX_REPEATS = 2 ** 16;
const MAX_REPEATED_LENGTH = 2 ** 21;
const MAX_REPEATED_ACROSS_CORNERS = 2 ** 11;

/** How many times the nearest elements repeat each of the input's, if they are known to do just that. */
export function repeatsOf(
  { from, to, scale }: AxisResize,
  transform: CoordinateTransform,
  rounding: NearestRounding,
): number | undefined {
  const repeats = dim.exactDiv(to, from);
  if (typeof repeats !== 'number' || repeats !== scale.host || repeats > MAX_REPEATS) return undefined;
  const [floors, rounds] = [rounding === 'floor' || rounding === 'byScale', rounding.startsWith('half')];
  const isRepetition: Record<CoordinateTransform, boolean> = {
    asymmetric: floors || (rounding === 'halfDown' && repeats === 2),
    centres: floors,
    halfPixel: rounds,
    halfPixelOrFirst: rounds,
    halfPixelSymmetric: rounds,
    alignCorners: rounds && repeats === 2,
    crop: false,
  };
  const limit = transform === 'alignCorners' ? MAX_REPEATED_ACROSS_CORNERS : MAX_REPEATED_LENGTH;
  return isRepetition[transform] && dim.atMost(to, limit) ? repeats : undefined;
}
