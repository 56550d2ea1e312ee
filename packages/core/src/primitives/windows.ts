import type { Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import { representable } from '../host-data.js';
import type { Pads, Sliding } from '../op.js';
import { equalDims, type Shape, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { full, result } from './sources.js';
import { checkPads, pad, slice } from './views.js';

/** Strides and dilations default to 1, and pads to 0. */
export interface SlidingOptions {
  readonly strides?: readonly number[];
  readonly dilations?: readonly number[];
  readonly pads?: Pads<Dim>;
}

/** The axes between the batch and the channels. */
export const spatialOf = <Size extends Dim>(dims: readonly Size[]): readonly Size[] => dims.slice(1, -1);

/** How far a dilated window reaches. */
export const reachOf = (size: number, dilation: number): number => (size - 1) * dilation + 1;

/** A `Sliding` whose pads may be symbolic. */
export interface SymbolicSliding extends Omit<Sliding, 'pads'> {
  readonly pads: Pads<Dim>;
}

export function slidingOf(op: string, window: Shape, options: SlidingOptions & Partial<Sliding>): Sliding;
export function slidingOf(op: string, window: Shape, options: SlidingOptions): SymbolicSliding;
export function slidingOf(op: string, window: Shape, options: SlidingOptions): SymbolicSliding {
  const positive = (name: string, list: readonly number[] = window.map(() => 1)): number[] => {
    if (list.length !== window.length || !list.every((n) => Number.isInteger(n) && n > 0)) {
      invalid(op, `the ${name} must be ${window.length} positive whole numbers, not ${show(list)}`);
    }
    return [...list];
  };
  positive('window', window);
  return {
    strides: positive('strides', options.strides),
    dilations: positive('dilations', options.dilations),
    pads: checkPads(op, options.pads ?? window.map(() => [0, 0]), window.length),
  };
}

/** How many places the window takes along each spatial axis of `shape`. */
export function placesOf(op: string, shape: Shape, window: Shape, sliding: Sliding): Shape;
export function placesOf(op: string, dims: Dims, window: Shape, sliding: SymbolicSliding): Dims;
export function placesOf(op: string, dims: Dims, window: Shape, { strides, dilations, pads }: SymbolicSliding): Dims {
  if (dims.length !== window.length + 2) {
    invalid(
      op,
      `a ${window.length}D window needs a channels-last input of rank ${window.length + 2}, not ${show(dims)}`,
    );
  }
  return spatialOf(dims).map((size, axis) => {
    const room = dim.sub(dim.sum([size, ...pads[axis]]), reachOf(window[axis], dilations[axis]));
    const places = dim.add(dim.floorDiv(room, strides[axis]), 1);
    if (dim.less(places, 0)) invalid(op, `the window ${show(window)} is larger than the padded input ${show(dims)}`);
    return places;
  });
}

export const hasPlainPads = <Given extends SymbolicSliding>(sliding: Given): sliding is Given & Sliding =>
  sliding.pads.every(dim.areNumbers);

export const withoutPads = <Given extends SymbolicSliding>(sliding: Given): Given & Sliding => ({
  ...sliding,
  pads: sliding.pads.map(() => [0, 0] as const),
});

/** An image with a sliding window's pads written out. */
export const paddedImage = (x: Value, { pads }: SymbolicSliding, fill: Scalar = 0): Value =>
  pad(x, [[0, 0], ...pads, [0, 0]], fill);

/** An image of `dims`, cut from what `make` gives for the same with its pads around it. */
export function cutFromPadded(dims: Dims, { pads }: SymbolicSliding, make: (padded: Dims) => Value): Value {
  const all: Pads<Dim> = [[0, 0], ...pads, [0, 0]];
  const starts = all.map(([before]) => before);
  return slice(make(dims.map((size, axis) => dim.sum([size, ...all[axis]]))), starts, dims);
}

/**
 * Every place of a sliding window: [N, ...spatial, C] becomes [N, ...places, ...window, C], with `fill` in the padding.
 * Reducing the window's axes gives pooling; the two fuse, so the windows are never stored.
 */
export function unfold(x: Value, window: Shape, options: SlidingOptions = {}, fill: Scalar = 0): Value {
  const sliding = slidingOf('unfold', window, options);
  const dims = [x.dims[0], ...placesOf('unfold', x.dims, window, sliding), ...window, x.dims[x.rank - 1]];
  if (x.isEmpty) return full(dims, fill, x.dtype);
  if (!hasPlainPads(sliding)) return unfold(paddedImage(x, sliding, fill), window, withoutPads(sliding), fill);
  return result({ kind: 'unfold', ...sliding, fill: representable(fill, x.dtype) }, [x], dims, x.dtype);
}

/** The transpose of `unfold`: adds each window's elements back where they came from, giving [N, ...spatial, C]. */
export function fold(windows: Value, spatial: Dims, options: SlidingOptions = {}): Value {
  const dims = [windows.dims[0], ...spatial, windows.dims[windows.rank - 1]];
  const window = windows.dims.slice(1 + spatial.length, -1).map(dim.pin);
  const sliding = slidingOf('fold', window, options);
  const places = windows.dims.slice(1, 1 + spatial.length);
  if (windows.dtype === 'bool' || !equalDims(placesOf('fold', dims, window, sliding), places)) {
    invalid('fold', `${windows.dtype}${show(windows.dims)} is not a numeric unfolding of ${show(dims)}`);
  }
  if (windows.isEmpty) return full(dims, 0, windows.dtype);
  if (hasPlainPads(sliding)) return result({ kind: 'fold', ...sliding }, [windows], dims, windows.dtype);
  return cutFromPadded(dims, sliding, (padded) => fold(windows, spatialOf(padded), withoutPads(sliding)));
}
