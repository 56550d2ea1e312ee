// Pads that may cut, and pads that repeat a tensor's own elements.

import { invalid } from '../errors.js';
import type { Pads } from '../op.js';
import { abs, minimum, rem, sub } from '../primitives/elementwise.js';
import { gather } from '../primitives/indexing.js';
import { iota, scalarOf } from '../primitives/sources.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { mod } from './arithmetic.js';
import { narrow } from './layout.js';

export type RepeatingPad = keyof typeof SOURCES;

/** The element that a position outside an axis repeats. A gather clamps it, which is all that `edge` needs. */
const SOURCES = {
  edge: (at) => at,
  wrap: (at, size) => mod(at, scalarOf(size, at.dtype)),
  reflect(at, size) {
    const period = dim.max(1, dim.mul(2, dim.sub(size, 1)));
    const phase = rem(abs(at), period);
    return minimum(phase, sub(period, phase));
  },
} satisfies Record<string, (at: Value, size: Dim) => Value>;

export const isRepeatingPad = (mode: string): mode is RepeatingPad => Object.hasOwn(SOURCES, mode);

const positive = (size: Dim): Dim => dim.max(0, size);
const negative = (size: Dim): Dim => dim.max(0, dim.sub(0, size));

function paddedLength(x: Value, axis: number, [before, after]: Pads<Dim>[number]): Dim {
  const length = dim.sum([before, x.dims[axis], after]);
  if (dim.less(length, 0)) {
    invalid('pad', `the pads ${dim.hint(before)} and ${dim.hint(after)} cut more than axis ${axis} holds`);
  }
  return length;
}

/** Applies pads of either sign: a negative one cuts. `extend` pads a tensor by amounts that are zero or more. */
export function padOrCut(x: Value, pads: Pads<Dim>, extend: (x: Value, pads: Pads<Dim>) => Value): Value {
  const lengths = pads.map((pair, axis) => paddedLength(x, axis, pair));
  const kept = pads.map((pair, axis) => dim.sub(x.dims[axis], dim.sum(pair.map(negative))));
  // Cutting first leaves the pad outermost, where a convolution can absorb it. Cutting last suits any pads.
  const cutsFirst = pads.map((pair, axis) => dim.areNumbers(pair) && dim.provesAtMost(0, kept[axis]));
  const cut = (y: Value, first: boolean): Value =>
    pads.reduce(
      (z, [before], axis) =>
        cutsFirst[axis] === first ? narrow(z, axis, negative(before), (first ? kept : lengths)[axis]) : z,
      y,
    );
  return cut(
    extend(
      cut(x, true),
      pads.map(([before, after]) => [positive(before), positive(after)]),
    ),
    false,
  );
}

/** Pads with the elements of `x` that are left once the negative pads have cut it. */
export const repeatingPad = (x: Value, pads: Pads<Dim>, mode: RepeatingPad): Value =>
  pads.reduce((y, pair, axis) => {
    const [before, after] = pair;
    const length = paddedLength(y, axis, pair);
    if (dim.provesAtMost(before, 0) && dim.provesAtMost(after, 0)) return narrow(y, axis, negative(before), length);
    const size = dim.sub(y.dims[axis], dim.sum(pair.map(negative)));
    if (dim.atMost(size, 0)) {
      return dim.isZero(length) ? narrow(y, axis, 0, 0) : invalid('pad', `axis ${axis} has no elements to repeat`);
    }
    return gather(
      narrow(y, axis, negative(before), size),
      SOURCES[mode](sub(iota(length), positive(before)), size),
      axis,
    );
  }, x);
