import { type Graph, rewrite } from '../graph.js';
import type { FusedKind } from '../op.js';
import { decomposeAttentionGradient } from '../ops/attention-gradient.js';
import { decomposeLstm } from '../ops/recurrent.js';
import { decomposeAttend, decomposeLogSumExp, decomposeScores } from '../primitives/attention.js';
import { decomposeReduceScores } from '../primitives/attention-gradient.js';
import { decomposeDequantize } from '../primitives/block-quantized.js';
import { decomposeMatvec } from '../primitives/matvec.js';
import { DEFAULT_TARGET } from '../target.js';
import type { Value } from '../value.js';
import { isHeadDimension } from './score-matmuls.js';

/** The primitives that stand for simple ones. Every device runs those that are no `FusedKind`. */
export type DecomposedKind =
  Exclude<FusedKind, 'attendInFloat16'> | 'logSumExp' | 'reduceScores' | 'dequantize' | 'matvec';

const OPTIONAL: readonly FusedKind[] = ['lstm', 'scores', 'attend', 'attentionGradient'];

const DECOMPOSITIONS: Readonly<Record<DecomposedKind, (value: Value) => Value>> = {
  lstm: decomposeLstm,
  scores: decomposeScores,
  attend: decomposeAttend,
  logSumExp: decomposeLogSumExp,
  reduceScores: decomposeReduceScores,
  attentionGradient: decomposeAttentionGradient,
  dequantize: decomposeDequantize,
  matvec: decomposeMatvec,
};

/** A fused primitive in simple ones: its meaning, and its fallback. */
export const decomposeFused = (value: Value): Value => DECOMPOSITIONS[value.op.kind as DecomposedKind](value);

/** Decomposes each fused primitive that the device does not run whole. */
export function decomposeUnless(graph: Graph, whole: readonly FusedKind[], { headDimensions } = DEFAULT_TARGET): Graph {
  const wanted: readonly string[] = OPTIONAL.filter((kind) => !whole.includes(kind));
  const { step, maxForGradient } = headDimensions;
  const lacksPlan = ({ op, symbolic, inputs }: Value): boolean =>
    op.kind === 'attentionGradient' && (symbolic || !isHeadDimension(inputs[0].dims[3], step, maxForGradient));
  return rewrite(graph, (value) =>
    wanted.includes(value.op.kind) || lacksPlan(value) ? decomposeFused(value) : value,
  );
}
