import { nameOf } from '../op.js';
import { equal, where } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import type { Value } from '../value.js';
import { narrow } from './layout.js';

/**
 * The same elements, as values that the compiler cannot tell from new ones, and that depend on `earlier`. So what is
 * computed from them is neither merged with equal work, nor scheduled before `earlier`. Each is a choice between a value
 * and itself, which fuses into its readers and costs them nothing.
 */
export function after(earlier: Value, values: readonly Value[]): Value[] {
  const first = reshape(narrow(reshape(earlier, [earlier.numel]), 0, 0, 1), []);
  const token = equal(first, 0);
  return values.map((value) => where(token, value, value));
}

/** The weight that `value` is, if it is one behind `after`. What follows from weights alone is better done once. */
export function weightBehindBarrier({ op, inputs: [token, x, same] }: Value): Value | undefined {
  return nameOf(op) === 'where' && x === same && token.rank === 0 && x.invariant ? x : undefined;
}
