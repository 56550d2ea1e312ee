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
  if (x.isEmpty) return x;
  const [length, first] = [x.dims[axis], identityOf(combiner, x.dtype)];
  const turn = (y: Value): Value => (options.reverse ? reverse(y, [axis]) : y);
  // A symbolic axis is padded before it is cut, so that it is not empty in between at a length of 1.
  const shift = (y: Value): Value =>
    typeof length === 'number'
      ? padAxis(narrow(y, axis, 0, length - 1), axis, 1, 0, first)
      : narrow(padAxis(y, axis, 1, 0, first), axis, 0, length);
  return turn(scan(combiner, options.exclusive ? shift(turn(x)) : turn(x), axis));
}
