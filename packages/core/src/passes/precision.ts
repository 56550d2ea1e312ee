import type { DType } from '../dtype.js';
import { type Graph, rewrite } from '../graph.js';
import { type ContractionOp, isContraction, type MathMode } from '../op.js';
import type { Precision } from '../policy.js';
import { cast } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import { Value } from '../value.js';

export type HalfType = 'float16' | 'bfloat16';

/** A Tensor Core instruction sums at least this many terms. */
const MIN_TERMS = 8;

/** The type that a float32 contraction reads and writes, if that has 16 bits. */
export function halfTypeOf({ op }: Value): HalfType | undefined {
  if (!isContraction(op)) return undefined;
  return op.math === 'fp16' ? 'float16' : op.math === 'bf16' ? 'bfloat16' : undefined;
}

/** How many terms each element of a contraction sums. */
export function termsOf(contraction: Value): Dim {
  const op = contraction.op as ContractionOp;
  const [a, b] = contraction.inputs;
  if (op.kind === 'matmul') return a.dims[op.transposeA ? 1 : 2];
  if (op.kind === 'convFilter') return dim.product(b.dims.slice(0, -1));
  return dim.product(op.kind === 'conv' ? b.dims.slice(1) : b.dims.slice(0, -1).with(0, b.shape[0] / op.groups));
}

/** Whether a contraction's sums are too short for Tensor Cores, as those of an outer product are. */
export const isShallow = (contraction: Value): boolean => dim.provesLess(termsOf(contraction), MIN_TERMS);

/** A matmul with a vector waits for memory, so it gains only from a matrix that is rounded once and kept. */
function waitsForMemory(
  { op, inputs: [a, b], dims: [, rows, columns] }: Value,
  isOne: (size: Dim) => boolean,
): boolean {
  if (op.kind !== 'matmul') return false;
  return (!b.invariant && isOne(rows)) || (!a.invariant && isOne(columns)) || (rows === 1 && columns === 1);
}

function mathOf(contraction: Value, precision: Precision): MathMode {
  const { math } = contraction.op as ContractionOp;
  if (contraction.dtype !== 'float32' || isShallow(contraction)) return 'exact';
  if (math !== 'auto') return math;
  if (precision === 'fp32') return 'exact';
  // The choice of 16 bits changes a result's range, so a general program must not serve both sides of it.
  const isUnder = precision === 'tf32' ? dim.provesLess : dim.less;
  const gainsNothing =
    isUnder(termsOf(contraction), MIN_TERMS) || waitsForMemory(contraction, (size) => isUnder(size, 2));
  return gainsNothing ? 'exact' : precision;
}

/** Settles how each contraction is computed. One that would be no faster for it is not rounded. */
export function choosePrecision(graph: Graph, precision: Precision): Graph {
  return rewrite(graph, (value) => {
    const { op, inputs, dims, dtype } = value;
    if (op.kind === 'lstm' && op.math === 'auto') {
      // A recurrence is never narrowed to 16 bits, because its rounding errors add up from step to step.
      return new Value({ ...op, math: precision === 'fp32' ? 'exact' : 'tf32' }, inputs, dims, dtype);
    }
    if (!isContraction(op) || op.math === 'exact') return value;
    return new Value({ ...op, math: mathOf(value, precision) }, inputs, dims, dtype);
  });
}

/** Casts ahead of a reshape, so that a cast on the other side of it can cancel. */
export const narrowed = (x: Value, dtype: DType): Value =>
  x.op.kind === 'reshape' ? reshape(narrowed(x.inputs[0], dtype), x.dims) : cast(x, dtype);

/**
 * Gives each contraction that is computed in 16 bits operands and a result of that type, so activations that pass from
 * one to the next stay in it. Every other op still computes in float32.
 */
export function narrowContractions(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const dtype = halfTypeOf(value);
    if (!dtype) return value;
    const operands = value.inputs.map((input) => narrowed(input, dtype));
    return cast(new Value({ ...(value.op as ContractionOp), math: 'exact' }, operands, value.dims, dtype), 'float32');
  });
}
