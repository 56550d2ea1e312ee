import type { FlatGraph, FlatNode } from '../graph.js';
import { sizeOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Costs } from '../target.js';
import { byteCountOf } from '../value.js';

/** The least that a step must do, at the examples of any symbolic sizes. */
export interface Work {
  /** Those of its contractions. */
  readonly multiplications: number;
  /** Each input read once, and each output written once. */
  readonly bytes: number;
}

function multiplicationsIn({ op, inputs, dims }: FlatNode, nodes: readonly FlatNode[]): number {
  if (inputs.length < 2) return 0;
  const [shape, a, b] = [dims, nodes[inputs[0]].dims, nodes[inputs[1]].dims].map((sizes) => sizes.map(dim.hint));
  switch (op.kind) {
    case 'matmul':
      return sizeOf(shape) * a[op.transposeA ? 1 : 2];
    case 'conv':
      return sizeOf(shape) * sizeOf(b.slice(1));
    case 'convData':
      return sizeOf(a) * sizeOf(b.slice(1));
    case 'convFilter':
      return sizeOf(b) * sizeOf(shape.slice(1));
    case 'matvec':
      return sizeOf(shape) * a[1];
    case 'scores':
      return sizeOf(shape) * a[2];
    case 'reduceScores':
      return op.form === 'statistics' ? 0 : sizeOf(shape) * b[1];
    case 'attentionGradient':
      return 5 * sizeOf(a) * b[2];
    case 'attend':
      return sizeOf(shape) * b[1];
    default:
      return 0;
  }
}

export function workIn({ nodes, parameters, outputs }: FlatGraph): Work {
  let [multiplications, bytes] = [0, 0];
  for (const node of nodes) multiplications += multiplicationsIn(node, nodes);
  for (const position of [...parameters, ...outputs]) bytes += dim.hint(byteCountOf(nodes[position]));
  return { multiplications, bytes };
}

/** In microseconds. */
export const timeOf = ({ bytes, multiplications }: Work, costs: Costs): number =>
  costs.launch + Math.max(bytes / costs.bytesPerMicrosecond, multiplications / costs.multiplicationsPerMicrosecond);
