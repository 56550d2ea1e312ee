import { abs, equal, or, pow, sqrt, where } from '../primitives/elementwise.js';
import { identityOf } from '../primitives/reductions.js';
import { iota } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { type SlidingOptions, spatialOf, unfold } from '../primitives/windows.js';
import type { Shape } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { isNotANumber, square } from './arithmetic.js';
import { windowAxes } from './pooling.js';
import { inFullWidth, max, min, sum } from './statistics.js';

const MAX_INT32 = 2 ** 31 - 1;

/** The p-norm, where `total` adds up the elements that belong together. */
export const pNorm = (x: Value, p: number, total: (terms: Value) => Value): Value =>
  inFullWidth(x, (wide) => {
    if (p === 1) return total(abs(wide));
    return p === 2 ? sqrt(total(square(wide))) : pow(total(pow(abs(wide), p)), 1 / p);
  });

/** The p-norm of each window of [N, ...spatial, C]. */
export const normPool = (x: Value, p: number, window: Shape, options: SlidingOptions = {}): Value =>
  pNorm(x, p, (terms) => sum(unfold(terms, window, options), windowAxes(window)));

/** For each result of `maxPool`, the row-major position in its image of the first element that won. */
export function maxPoolPositions(x: Value, window: Shape, options: SlidingOptions = {}): Value {
  const spatial = spatialOf(x.dims);
  const count = dim.product(spatial);
  const windows = unfold(x, window, options, identityOf('max', x.dtype));
  // The padding may equal the largest element, so it has a position after every real one.
  const beyond = dim.isSymbolic(count) && dim.less(count, MAX_INT32) ? MAX_INT32 : dim.pin(count);
  const positions = unfold(reshape(iota(count), [1, ...spatial, 1]), window, options, beyond);
  const wins = or(equal(windows, max(windows, windowAxes(window), true)), isNotANumber(windows));
  return min(where(wins, positions, beyond), windowAxes(window));
}
