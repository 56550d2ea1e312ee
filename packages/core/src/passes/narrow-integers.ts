import { behindReshapes, type Graph, rewrite } from '../graph.js';
import { reshape, transpose } from '../primitives/views.js';
import { Value } from '../value.js';

/** The int8 matrices that an operand was widened from, transposed if `flip` is true. */
function narrowed(operand: Value, flip: boolean): Value | undefined {
  const { op, inputs } = behindReshapes(operand);
  if (op.kind !== 'cast' || inputs[0].dtype !== 'int8') return undefined;
  return transpose(reshape(inputs[0], operand.dims), flip ? [0, 2, 1] : [0, 1, 2]);
}

/**
 * An int32 matmul of widened int8 matrices reads the int8 ones instead, both with the inner axis last. That is the one
 * form that INT8 Tensor Cores take.
 */
export function narrowIntegerMatmuls(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const { op, inputs } = value;
    if (op.kind !== 'matmul' || value.dtype !== 'int32') return value;
    const [a, b] = [narrowed(inputs[0], op.transposeA), narrowed(inputs[1], !op.transposeB)];
    return a && b ? new Value({ ...op, transposeA: false, transposeB: true }, [a, b], value.dims, value.dtype) : value;
  });
}
