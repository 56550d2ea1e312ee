import { type Graph, rewrite } from '../graph.js';
import type { FusedKind } from '../op.js';
import { decomposeLstm } from '../ops/recurrent.js';
import { decomposeAttend, decomposeScores } from '../primitives/attention.js';
import type { Value } from '../value.js';

const DECOMPOSITIONS: Readonly<Record<FusedKind, (value: Value) => Value>> = {
  lstm: decomposeLstm,
  scores: decomposeScores,
  attend: decomposeAttend,
};

/** A fused primitive in simple ones: its meaning, and its fallback. */
export const decomposeFused = (value: Value): Value => DECOMPOSITIONS[value.op.kind as FusedKind](value);

/** Decomposes each fused primitive that the device does not run whole. */
export function decomposeUnless(graph: Graph, whole: readonly FusedKind[]): Graph {
  const wanted = Object.keys(DECOMPOSITIONS).filter((kind) => !whole.includes(kind as FusedKind));
  return rewrite(graph, (value) => (wanted.includes(value.op.kind) ? decomposeFused(value) : value));
}
