import { type Graph, rewrite } from '../graph.js';
import { isProduct } from '../op.js';
import { cast } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import { Value } from '../value.js';

export const PRECISIONS = ['tf32', 'fp32', 'fp16', 'bf16'] as const;
export type Precision = (typeof PRECISIONS)[number];

/** Casts ahead of a reshape, so that a cast on the other side of it can cancel. */
const narrowed = (x: Value, dtype: 'float16' | 'bfloat16'): Value =>
  x.op.kind === 'reshape' ? reshape(narrowed(x.inputs[0], dtype), x.dims) : cast(x, dtype);

/**
 * Settles how float32 products are computed. In 16 bits a product reads and writes that type, so activations that pass
 * from one product to the next stay in it. Every other op still computes in float32.
 */
export function applyPrecision(graph: Graph, precision: Precision): Graph {
  return rewrite(graph, (value) => {
    const { op, inputs, dims } = value;
    if (op.kind === 'lstm') {
      // A recurrence is never narrowed to 16 bits, because its rounding errors add up from step to step.
      return new Value({ ...op, math: precision === 'fp32' ? 'exact' : 'tf32' }, inputs, dims, value.dtype);
    }
    if (!isProduct(op) || op.math !== 'auto') return value;
    if (value.dtype !== 'float32' || precision === 'fp32') {
      return new Value({ ...op, math: 'exact' }, inputs, dims, value.dtype);
    }
    if (precision === 'tf32') return new Value({ ...op, math: 'tf32' }, inputs, dims, value.dtype);
    const dtype = precision === 'fp16' ? 'float16' : 'bfloat16';
    const operands = inputs.map((input) => narrowed(input, dtype));
    return cast(new Value({ ...op, math: 'exact' }, operands, dims, dtype), 'float32');
  });
}
