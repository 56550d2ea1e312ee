import { invalid } from '../errors.js';
import { withinLimit } from '../limits.js';
import { abs, div, equal, mul, neg, sub, where } from '../primitives/elementwise.js';
import { full } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { positionsAlong } from './along-axis.js';
import { gatherBatched } from './gathers.js';
import { narrow } from './layout.js';
import { argmax, inFullWidth } from './statistics.js';

/** One step of Gaussian elimination on [batch, n, n]: a factor of each determinant, and the [n − 1, n − 1] left. */
function eliminate(matrices: Value): { factor: Value; rest: Value } {
  const [batch, size] = [matrices.dims[0], matrices.shape[1]];
  const chosen = argmax(abs(narrow(matrices, 2, 0, 1)), [1], true);
  const pivotRow = gatherBatched(matrices, reshape(chosen, [batch, 1]), 1, 1);
  const pivot = narrow(pivotRow, 2, 0, 1);
  const swapped = where(equal(positionsAlong(matrices.dims, 1), chosen), narrow(matrices, 1, 0, 1), matrices);
  const others = narrow(swapped, 1, 1, size - 1);
  const multiples = where(equal(pivot, 0), 0, div(narrow(others, 2, 0, 1), pivot));
  return {
    factor: where(equal(chosen, 0), pivot, neg(pivot)),
    rest: narrow(sub(others, mul(multiples, pivotRow)), 2, 1, size - 1),
  };
}

/** The determinants of the matrices in the last two axes. */
export function determinant(x: Value): Value {
  const [outer, [rows, columns]] = [x.dims.slice(0, -2), x.shape.slice(-2)];
  if (x.rank < 2 || rows !== columns) invalid('determinant', `it takes square matrices, not ${show(x.dims)}`);
  withinLimit('determinant', rows, 'steps');
  return inFullWidth(x, (wide) => {
    let matrices = reshape(wide, [dim.product(outer), rows, rows]);
    let product = full([dim.product(outer), 1, 1], 1, wide.dtype);
    while (!matrices.isEmpty) {
      const { factor, rest } = eliminate(matrices);
      [product, matrices] = [mul(product, factor), rest];
    }
    return reshape(product, outer);
  });
}
