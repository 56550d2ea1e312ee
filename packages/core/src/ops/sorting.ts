import { invalid } from '../errors.js';
import { add, and, less, lessEqual, minimum, where } from '../primitives/elementwise.js';
import { argsort } from '../primitives/reductions.js';
import { full } from '../primitives/sources.js';
import { axisOf, isCount, sameShape, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { gatherBatched } from './gathers.js';
import { narrow } from './layout.js';
import { argmax } from './statistics.js';

const alongLastAxis = (x: Value, indices: Value): Value => gatherBatched(x, indices, -1, x.rank - 1);

/**
 * The `k` largest elements of the last axis, largest first, and their positions. Of equals, the earlier comes first.
 */
export function topK(x: Value, k: Dim): { values: Value; indices: Value } {
  const length = x.dims[axisOf('topK', -1, x.rank)];
  if (!isCount(k) || dim.less(length, k)) invalid('topK', `${show(x.dims)} has no ${dim.hint(k)} largest in each row`);
  const indices = k === 1 ? argmax(x, [-1], true) : narrow(argsort(x, true), -1, 0, k);
  return { values: alongLastAxis(x, indices), indices };
}

/**
 * Where each of `values` belongs in the ascending last axis of `sorted`: before its equals on the `left`, or after them
 * on the `right`. The two share their other axes.
 */
export function searchSorted(sorted: Value, values: Value, side: 'left' | 'right'): Value {
  const length = sorted.shape[axisOf('searchSorted', -1, sorted.rank)];
  if (values.rank !== sorted.rank || !sameShape(sorted.shape.slice(0, -1), values.shape.slice(0, -1))) {
    invalid('searchSorted', `${show(sorted.shape)} and ${show(values.shape)} may differ only in their last axis`);
  }
  const precedes = side === 'left' ? less : lessEqual;
  // A binary search that settles one bit of the answer in each round.
  let passed = full(values.shape, 0, 'int32');
  for (let step = length === 0 ? 0 : 2 ** Math.floor(Math.log2(length)); step >= 1; step /= 2) {
    const probe = add(passed, step - 1);
    const element = alongLastAxis(sorted, minimum(probe, length - 1));
    passed = where(and(less(probe, length), precedes(element, values)), add(probe, 1), passed);
  }
  return passed;
}
