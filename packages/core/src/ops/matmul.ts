import { invalid } from '../errors.js';
import { batchedMatmul, type MatmulOptions } from '../primitives/products.js';
import { broadcastTo, reshape } from '../primitives/views.js';
import { broadcastShapes, type Shape, show, sizeOf } from '../shape.js';
import type { Value } from '../value.js';

function asBatch(x: Value, batch: Shape): Value {
  const matrix = x.shape.slice(-2);
  if (sizeOf(x.shape.slice(0, -2)) === 1) return reshape(x, [1, ...matrix]);
  return reshape(broadcastTo(x, [...batch, ...matrix]), [sizeOf(batch), ...matrix]);
}

/** NumPy's matmul: leading axes broadcast, and a vector counts as a row on the left and a column on the right. */
export function matmul(a: Value, b: Value, options: MatmulOptions = {}): Value {
  if (a.rank === 0 || b.rank === 0) invalid('matmul', `it takes no scalars (${show(a.shape)} × ${show(b.shape)})`);
  const transposeA = a.rank > 1 && options.transposeA === true;
  const transposeB = b.rank > 1 && options.transposeB === true;
  const left = a.rank === 1 ? reshape(a, [1, a.size]) : a;
  const right = b.rank === 1 ? reshape(b, [b.size, 1]) : b;
  const [rows, depth] = transposeA ? left.shape.slice(-2).reverse() : left.shape.slice(-2);
  const [otherDepth, columns] = transposeB ? right.shape.slice(-2).reverse() : right.shape.slice(-2);
  if (depth !== otherDepth) {
    invalid('matmul', `the inner sizes ${depth} and ${otherDepth} differ (${show(a.shape)} × ${show(b.shape)})`);
  }
  const batch = broadcastShapes('matmul', left.shape.slice(0, -2), right.shape.slice(0, -2));
  // A batch that shares one right-hand matrix is a single tall product.
  const tall = !transposeA && sizeOf(right.shape.slice(0, -2)) === 1;
  const first = tall ? reshape(left, [1, sizeOf(batch) * rows, depth]) : asBatch(left, batch);
  const product = batchedMatmul(first, asBatch(right, batch), { exact: options.exact, transposeA, transposeB });
  return reshape(product, [...batch, ...(a.rank > 1 ? [rows] : []), ...(b.rank > 1 ? [columns] : [])]);
}
