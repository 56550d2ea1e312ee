import type { Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import { representable } from '../host-data.js';
import type { Pads, Sliding } from '../op.js';
import { type Shape, sameShape, show } from '../shape.js';
import type { Value } from '../value.js';
import { full, result } from './sources.js';
import { checkPads } from './views.js';

/** Strides and dilations default to 1, and pads to 0. */
export interface SlidingOptions {
  readonly strides?: readonly number[];
  readonly dilations?: readonly number[];
  readonly pads?: Pads;
}

/** The axes between the batch and the channels. */
export const spatialOf = (shape: Shape): Shape => shape.slice(1, -1);

/** How far a dilated window reaches. */
export const reachOf = (size: number, dilation: number): number => (size - 1) * dilation + 1;

export function slidingOf(op: string, window: Shape, options: SlidingOptions): Sliding {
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
export function placesOf(op: string, shape: Shape, window: Shape, { strides, dilations, pads }: Sliding): Shape {
  if (shape.length !== window.length + 2) {
    invalid(
      op,
      `a ${window.length}D window needs a channels-last input of rank ${window.length + 2}, not ${show(shape)}`,
    );
  }
  return spatialOf(shape).map((size, axis) => {
    const room = pads[axis][0] + size + pads[axis][1] - reachOf(window[axis], dilations[axis]);
    const places = Math.floor(room / strides[axis]) + 1;
    if (places < 0) invalid(op, `the window ${show(window)} is larger than the padded input ${show(shape)}`);
    return places;
  });
}

/**
 * Every place of a sliding window: [N, ...spatial, C] becomes [N, ...places, ...window, C], with `fill` in the padding.
 * Reducing the window's axes gives pooling; the two fuse, so the windows are never stored.
 */
export function unfold(x: Value, window: Shape, options: SlidingOptions = {}, fill: Scalar = 0): Value {
  const sliding = slidingOf('unfold', window, options);
  const shape = [x.shape[0], ...placesOf('unfold', x.shape, window, sliding), ...window, x.shape[x.rank - 1]];
  if (x.size === 0) return full(shape, fill, x.dtype);
  return result({ kind: 'unfold', ...sliding, fill: representable(fill, x.dtype) }, [x], shape, x.dtype);
}

/** The transpose of `unfold`: adds each window's elements back where they came from, giving [N, ...spatial, C]. */
export function fold(windows: Value, spatial: Shape, options: SlidingOptions = {}): Value {
  const shape = [windows.shape[0], ...spatial, windows.shape[windows.rank - 1]];
  const window = windows.shape.slice(1 + spatial.length, -1);
  const sliding = slidingOf('fold', window, options);
  const places = windows.shape.slice(1, 1 + spatial.length);
  if (windows.dtype === 'bool' || !sameShape(placesOf('fold', shape, window, sliding), places)) {
    invalid('fold', `${windows.dtype}${show(windows.shape)} is not a numeric unfolding of ${show(shape)}`);
  }
  if (windows.size === 0) return full(shape, 0, windows.dtype);
  return result({ kind: 'fold', ...sliding }, [windows], shape, windows.dtype);
}
