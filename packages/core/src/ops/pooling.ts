import type { Pads } from '../op.js';
import { div } from '../primitives/elementwise.js';
import { identityOf } from '../primitives/reductions.js';
import { full } from '../primitives/sources.js';
import { placesOf, reachOf, type SlidingOptions, slidingOf, spatialOf, unfold } from '../primitives/windows.js';
import { type Shape, sizeOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { inFullWidth, max, sum } from './statistics.js';

/** The pads that give ⌈size / stride⌉ places. An odd element goes after, or `before` if so asked. */
export function samePads(spatial: Shape, window: Shape, options: SlidingOptions, odd?: 'before' | 'after'): Pads;
export function samePads(spatial: Dims, window: Shape, options: SlidingOptions, odd?: 'before' | 'after'): Pads<Dim>;
export function samePads(spatial: Dims, window: Shape, options: SlidingOptions, odd = 'after'): Pads<Dim> {
  return spatial.map((size, axis) => {
    const stride = options.strides?.[axis] ?? 1;
    const reach = reachOf(window[axis], options.dilations?.[axis] ?? 1);
    const needed = dim.sub(dim.add(dim.roundUp(size, stride), reach - stride), size);
    const total = reach >= stride ? needed : dim.max(0, needed);
    const half = dim.floorDiv(total, 2);
    return odd === 'after' ? [half, dim.sub(total, half)] : [dim.sub(total, half), half];
  });
}

/** The axes of an `unfold` result that run through the window. */
export const windowAxes = (window: Shape): number[] => window.map((_, axis) => 1 + window.length + axis);

function poolSliding(op: string, x: Value, window: Shape, options: SlidingOptions): SlidingOptions {
  const sliding = slidingOf(op, window, options);
  placesOf(op, x.dims, window, sliding);
  return sliding;
}

/** The largest element of each window of [N, ...spatial, C]. Padding never wins; NaN does. */
export function maxPool(x: Value, window: Shape, options: SlidingOptions = {}): Value {
  const sliding = poolSliding('maxPool', x, window, options);
  return max(unfold(x, window, sliding, identityOf('max', x.dtype)), windowAxes(window));
}

export interface AveragePoolOptions extends SlidingOptions {
  /** The part of `pads` that counts towards the divisor. By default none does. */
  readonly countedPads?: Pads<Dim>;
}

/** How many elements each window of an average pool divides by, as [1, ...places, 1] or as one literal. */
export function poolDivisor(x: Value, window: Shape, options: AveragePoolOptions): Value {
  const { pads } = slidingOf('averagePool', window, options);
  const counted: Pads<Dim> = options.countedPads ?? pads.map(() => [0, 0]);
  const uncounted: Pads<Dim> = pads.map(([before, after], axis) => [
    dim.sub(before, counted[axis][0]),
    dim.sub(after, counted[axis][1]),
  ]);
  if (uncounted.every(([before, after]) => before === 0 && after === 0)) return full([], sizeOf(window), x.dtype);
  const extent = spatialOf(x.dims).map((size, axis) => dim.sum([size, ...counted[axis]]));
  return sum(unfold(full([1, ...extent, 1], 1, x.dtype), window, { ...options, pads: uncounted }), windowAxes(window));
}

/** The mean of each window of [N, ...spatial, C]. */
export function averagePool(x: Value, window: Shape, options: AveragePoolOptions = {}): Value {
  const sliding = poolSliding('averagePool', x, window, options);
  return inFullWidth(x, (wide) =>
    div(sum(unfold(wide, window, sliding), windowAxes(window)), poolDivisor(wide, window, options)),
  );
}
