import { isFloat } from '../dtype.js';
import { type Graph, rewrite } from '../graph.js';
import type { Combiner } from '../op.js';
import { narrow, padAxis } from '../ops/layout.js';
import { elementwise, equal, where } from '../primitives/elementwise.js';
import { gather, scatter } from '../primitives/indexing.js';
import { argsort, COMBINES } from '../primitives/reductions.js';
import { reshape } from '../primitives/views.js';
import type { Value } from '../value.js';

/** Sorts the rows by target, totals each run of equal targets in its first row by doubling, and drops the others. */
function withDistinctTargets(combiner: Combiner, [base, indices, updates]: readonly Value[]): Value {
  const count = indices.size;
  const order = argsort(indices);
  const targets = gather(indices, order, 0);
  // Rows that the filling matches have a negative target, and are dropped anyway.
  const ahead = (x: Value, by: number): Value => padAxis(narrow(x, 0, by, count - by), 0, 0, by, -1);
  const column = updates.shape.map((size, axis) => (axis === 0 ? size : 1));
  let totals = gather(updates, order, 0);
  for (let by = 1; by < count; by *= 2) {
    const sameRun = reshape(equal(targets, ahead(targets, by)), column);
    totals = where(sameRun, elementwise(COMBINES[combiner], [totals, ahead(totals, by)]), totals);
  }
  const before = padAxis(narrow(targets, 0, 0, count - 1), 0, 1, 0, -1);
  return scatter(combiner, base, where(equal(targets, before), -1, targets), totals);
}

/** Makes floats that meet in a scatter combine in a fixed order, which a GPU's atomic operations do not. */
export function orderScatters(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const { op, inputs, dtype } = value;
    return op.kind === 'scatter' && isFloat(dtype) && inputs[1].size > 1
      ? withDistinctTargets(op.combiner, inputs)
      : value;
  });
}
