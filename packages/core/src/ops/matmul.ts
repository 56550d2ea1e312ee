import { invalid } from '../errors.js';
import { batchedMatmul, type MatmulOptions } from '../primitives/contractions.js';
import { broadcastTo, reshape } from '../primitives/views.js';
import { broadcastShapes, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

function asBatch(x: Value, batch: Dims): Value {
  const matrix = x.dims.slice(-2);
  if (dim.product(x.dims.slice(0, -2)) === 1) return reshape(x, [1, ...matrix]);
  return reshape(broadcastTo(x, [...batch, ...matrix]), [dim.product(batch), ...matrix]);
}

/** NumPy's matmul: leading axes broadcast, and a vector counts as a row on the left and a column on the right. */
export function matmul(a: Value, b: Value, options: MatmulOptions = {}): Value {
  if (a.rank === 0 || b.rank === 0) invalid('matmul', `it takes no scalars (${show(a.dims)} × ${show(b.dims)})`);
  const transposeA = a.rank > 1 && options.transposeA === true;
  const transposeB = b.rank > 1 && options.transposeB === true;
  const left = a.rank === 1 ? reshape(a, [1, a.numel]) : a;
  const right = b.rank === 1 ? reshape(b, [b.numel, 1]) : b;
  const [rows, depth] = transposeA ? left.dims.slice(-2).reverse() : left.dims.slice(-2);
  const [otherDepth, columns] = transposeB ? right.dims.slice(-2).reverse() : right.dims.slice(-2);
  if (!dim.equal(depth, otherDepth)) {
    invalid(
      'matmul',
      `the inner sizes ${dim.hint(depth)} and ${dim.hint(otherDepth)} differ (${show(a.dims)} × ${show(b.dims)})`,
    );
  }
  const batch = broadcastShapes('matmul', left.dims.slice(0, -2), right.dims.slice(0, -2));
  // A batch that shares one right-hand matrix is a single tall matmul.
  const tall = !transposeA && dim.product(right.dims.slice(0, -2)) === 1;
  const first = tall ? reshape(left, [1, dim.mul(dim.product(batch), rows), depth]) : asBatch(left, batch);
  const product = batchedMatmul(first, asBatch(right, batch), { exact: options.exact, transposeA, transposeB });
  return reshape(product, [...batch, ...(a.rank > 1 ? [rows] : []), ...(b.rank > 1 ? [columns] : [])]);
}
