import { type DType, isFloat } from '../dtype.js';
import { behindReshapes, type Graph, rewrite, traverse } from '../graph.js';
import type { OpOf } from '../op.js';
import { transpose } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';

/** A smaller matmul is only a launch, in either form. */
const MIN_ELEMENTS = 1 << 16;

/** Whether a matmul's weights, of this type and size, are better kept with the inner axis last. */
export const gainsByTransposing = (dtype: DType, size: number, isTf32: boolean, decodes: boolean): boolean =>
  decodes ? isFloat(dtype) : isTf32 && dtype === 'float32' && size >= MIN_ELEMENTS;

const suits = ({ op, invariant, inputs, dtype }: Value, decodes: boolean): boolean =>
  op.kind === 'matmul' &&
  !op.transposeB &&
  !invariant &&
  inputs[1].invariant &&
  gainsByTransposing(dtype, dim.hint(inputs[1].numel), op.math === 'tf32', decodes);

/**
 * Gives a TF32 matmul its weights with the inner axis last, the one form that Hopper's Tensor Cores read directly. So
 * does a matvec, which any matmul may become in a graph that `decodes`. A weight that is also read as it stands is left, since the device would have to keep both forms.
 */
export function orientWeights(graph: Graph, decodes = false): Graph {
  const mayGain = (value: Value): boolean => suits(value, decodes);
  const values = traverse(graph.outputs);
  if (!values.some(mayGain)) return graph;
  const otherReads = values.flatMap((value) => {
    if (value.op.kind === 'reshape') return [];
    return mayGain(value) ? value.inputs.toSpliced(1, 1) : value.inputs;
  });
  const needed = new Set([...otherReads, ...graph.outputs].map(behindReshapes));
  return rewrite(graph, (value, original) => {
    if (!mayGain(original) || needed.has(behindReshapes(original.inputs[1]))) return value;
    const { op, inputs, dims, dtype } = value;
    const flipped = inputs.with(1, transpose(inputs[1], [0, 2, 1]));
    return new Value({ ...(op as OpOf<'matmul'>), transposeB: true }, flipped, dims, dtype);
  });
}
