import type { Combiner } from '../op.js';
import { identityOf, scan } from '../primitives/reductions.js';
import { axisOf } from '../shape.js';
import type { Value } from '../value.js';
import { narrow, padAxis, reverse } from './layout.js';

export interface CumulativeOptions {
  /** Leaves each element out of its own total. */
  readonly exclusive?: boolean;
  /** Runs from the end of the axis. */
  readonly reverse?: boolean;
}

/** The running sum, product, maximum or minimum along an axis. */
export function cumulative(combiner: Combiner, x: Value, along: number, options: CumulativeOptions = {}): Value {
  const axis = axisOf('cumulative', along, x.rank);
  if (x.size === 0) return x;
  const turn = (y: Value): Value => (options.reverse ? reverse(y, [axis]) : y);
  const shift = (y: Value): Value =>
    padAxis(narrow(y, axis, 0, x.shape[axis] - 1), axis, 1, 0, identityOf(combiner, x.dtype));
  return turn(scan(combiner, options.exclusive ? shift(turn(x)) : turn(x), axis));
}
