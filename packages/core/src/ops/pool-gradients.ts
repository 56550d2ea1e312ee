import { invalid } from '../errors.js';
import { cast, div, equal, where } from '../primitives/elementwise.js';
import { identityOf } from '../primitives/reductions.js';
import { iota } from '../primitives/sources.js';
import { broadcastTo, reshape } from '../primitives/views.js';
import { fold, placesOf, type SlidingOptions, slidingOf, spatialOf, unfold } from '../primitives/windows.js';
import { type Shape, sameShape, show, sizeOf } from '../shape.js';
import type { Value } from '../value.js';
import { reverse } from './layout.js';
import { type AveragePoolOptions, poolDivisor, windowAxes } from './pooling.js';
import { argmax } from './statistics.js';

/** [N, ...places, C] with an axis of size 1 for each axis of the window, so that it broadcasts against `unfold`. */
const besideWindows = (y: Value, window: Shape): Value =>
  reshape(y, y.shape.toSpliced(y.rank - 1, 0, ...window.map(() => 1)));

function checkPooled(op: string, x: Value, dy: Value, window: Shape, options: SlidingOptions): void {
  const shape = [x.shape[0], ...placesOf(op, x.shape, window, slidingOf(op, window, options)), x.shape[x.rank - 1]];
  if (!sameShape(dy.shape, shape)) invalid(op, `pooling ${show(x.shape)} gives ${show(shape)}, not ${show(dy.shape)}`);
}

/** Windows that are zero but for `dy` in the place of each one's largest element: the first of equals, or the last. */
export function toLargest(windows: Value, window: Shape, dy: Value, ties: 'first' | 'last' = 'first'): Value {
  const axes = windowAxes(window);
  const taps = reshape(iota(sizeOf(window)), [...window.map(() => 1), 1, ...window, 1]);
  const ordered = (y: Value): Value => (ties === 'first' ? y : reverse(y, axes));
  // The winners' places are stored between the forward and the backward pass, so they are as narrow as can be.
  const winners = cast(argmax(ordered(windows), axes, true), taps.size <= 256 ? 'uint8' : 'int32');
  return where(equal(ordered(taps), cast(winners, 'int32')), besideWindows(dy, window), 0);
}

export interface MaxPoolGradientOptions extends SlidingOptions {
  readonly ties?: 'first' | 'last';
}

/** The gradient of `maxPool` for its input. */
export function maxPoolGradient(x: Value, dy: Value, window: Shape, options: MaxPoolGradientOptions = {}): Value {
  checkPooled('maxPoolGradient', x, dy, window, options);
  const windows = unfold(x, window, options, identityOf('max', x.dtype));
  return fold(toLargest(windows, window, dy, options.ties), spatialOf(x.shape), options);
}

/** The gradient of `averagePool` for its input, of which only the type is used. */
export function averagePoolGradient(x: Value, dy: Value, window: Shape, options: AveragePoolOptions = {}): Value {
  checkPooled('averagePoolGradient', x, dy, window, options);
  const shares = besideWindows(div(dy, poolDivisor(x, window, options)), window);
  return fold(broadcastTo(shares, dy.shape.toSpliced(dy.rank - 1, 0, ...window)), spatialOf(x.shape), options);
}
