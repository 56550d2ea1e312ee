import type { Graph } from '../graph.js';
import type { FusedKind } from '../op.js';
import { propagateChannelsLast } from '../passes/channels-last.js';
import { mergeCommonSubexpressions } from '../passes/common-subexpressions.js';
import { decomposeUnless } from '../passes/decompose-fused.js';
import { fuseEpilogues } from '../passes/epilogues.js';
import { evenFilterPads } from '../passes/even-pads.js';
import { foldBatchNorm } from '../passes/fold-batch-norm.js';
import { hoistWeights } from '../passes/hoist-weights.js';
import { mergeProducts } from '../passes/merge-products.js';
import { padChannels } from '../passes/pad-channels.js';
import { applyPrecision, type Precision } from '../passes/precision.js';
import { separateChecks } from '../passes/separate-checks.js';
import { simplify } from '../passes/simplify.js';
import { splitReductions } from '../passes/split-reductions.js';
import { inlineCalls } from '../primitives/calls.js';
import { byteLengthOf } from '../value.js';
import { type Stage, schedule } from './schedule.js';

export interface Compilation {
  /** Transforms the weights. It is absent when they are used as they are. */
  readonly prepare?: Stage & { readonly outputBytes: readonly number[] };
  /** Its inputs index the graph's parameters followed by the outputs of `prepare`. */
  readonly main: Stage;
}

type Pass = (graph: Graph, precision: Precision, whole: readonly FusedKind[]) => Graph;

const PASSES: readonly Pass[] = [
  separateChecks,
  inlineCalls,
  (graph, _, whole) => decomposeUnless(graph, whole),
  propagateChannelsLast,
  simplify,
  mergeCommonSubexpressions,
  foldBatchNorm,
  fuseEpilogues,
  mergeProducts,
  applyPrecision,
  padChannels,
  splitReductions,
  simplify,
  evenFilterPads,
  mergeCommonSubexpressions,
];

/**
 * Turns a graph into programs, for a device that runs the fused primitives in `whole`. If the graph has checks, `main`
 * has one more output: see `separateChecks`.
 */
export function compileGraph(graph: Graph, precision: Precision, whole: readonly FusedKind[] = []): Compilation {
  const { prepare, main } = hoistWeights(PASSES.reduce((current, pass) => pass(current, precision, whole), graph));
  if (prepare.outputs.length === 0) return { main: schedule(main) };
  return { prepare: { ...schedule(prepare), outputBytes: prepare.outputs.map(byteLengthOf) }, main: schedule(main) };
}
