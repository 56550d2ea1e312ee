import type { Coroutine } from '../coroutine.js';
import { behindReshapes, extract, type FlatGraph, flatten, type Graph, traverse } from '../graph.js';
import type { FusedKind, Op } from '../op.js';
import { propagateChannelsLast } from '../passes/channels-last.js';
import { mergeCommonSubexpressions } from '../passes/common-subexpressions.js';
import { decomposeUnless } from '../passes/decompose-fused.js';
import { fuseEpilogues } from '../passes/epilogues.js';
import { evenFilterPads } from '../passes/even-pads.js';
import { foldBatchNorm } from '../passes/fold-batch-norm.js';
import { type Hoisted, hoistWeights } from '../passes/hoist-weights.js';
import { mergeProducts } from '../passes/merge-products.js';
import { narrowIntegerProducts } from '../passes/narrow-integers.js';
import { orderScatters } from '../passes/order-scatters.js';
import { orientWeights } from '../passes/orient-weights.js';
import { padChannels } from '../passes/pad-channels.js';
import { applyPrecision, type Precision } from '../passes/precision.js';
import { recogniseAttention } from '../passes/recognise-attention.js';
import { separateChecks } from '../passes/separate-checks.js';
import { simplify } from '../passes/simplify.js';
import { splitReductions } from '../passes/split-reductions.js';
import { type Policy, policyOf } from '../policy.js';
import { inlineCalls } from '../primitives/calls.js';
import * as dim from '../symbolic/dim.js';
import { withDims } from '../symbolic/rebuild.js';
import type { ShapeEnv } from '../symbolic/shape-env.js';
import { byteLengthOf, parameter, type Value } from '../value.js';
import type { Program, Update } from './format.js';
import type { GeneralProgram } from './general.js';
import { type Stage, schedule, scheduleGeneral } from './schedule.js';

export interface Preparation extends Stage {
  readonly outputBytes: readonly number[];
  /** For each output, the graph that computes it alone, and which of the program's inputs are its parameters. */
  readonly recipes: readonly { readonly graph: FlatGraph; readonly inputs: readonly number[] }[];
}

function* preparationOf(graph: Graph, policy: Policy): Coroutine<Preparation | undefined> {
  if (graph.outputs.length === 0) return undefined;
  const stage = yield* schedule(graph, policy);
  const recipeOf = (output: Value) => {
    // A weight may come in any shape, and its recipe must be the same for each.
    const isWeight = (value: Value): boolean => behindReshapes(value).op.kind === 'parameter';
    const weights = traverse([output], isWeight).filter(isWeight);
    const inputs = weights.map((value) => stage.inputs.indexOf(graph.parameters.indexOf(behindReshapes(value))));
    return { graph: flatten(extract(weights, [output], (value) => parameter(value, 'weight'))), inputs };
  };
  return { ...stage, outputBytes: graph.outputs.map(byteLengthOf), recipes: graph.outputs.map(recipeOf) };
}

export interface Compilation<Kind = Program> {
  /** Transforms the weights. It is absent when they are used as they are. */
  readonly prepare?: Preparation;
  /** Its inputs index the graph's parameters followed by the outputs of `prepare`. */
  readonly main: Stage<Kind>;
}

interface Pass {
  run(graph: Graph, policy: Policy, whole: readonly FusedKind[]): Graph;
  /** It changes nothing in a graph that has none of these. */
  readonly needs?: readonly Op['kind'][];
  readonly fuses?: boolean;
}

const PRODUCTS = ['matmul', 'conv', 'convData', 'convFilter'] as const;

const PASSES: readonly Pass[] = [
  { run: separateChecks, needs: ['check'] },
  { run: inlineCalls, needs: ['call'] },
  {
    // cuDNN runs the LSTM, and does not promise the same bits each time.
    run: (graph, { cudnn, deterministic }, whole) =>
      decomposeUnless(graph, cudnn && !deterministic ? whole : whole.filter((kind) => kind !== 'lstm')),
    needs: ['lstm', 'attend'],
  },
  { run: (graph, { deterministic }) => (deterministic ? orderScatters(graph) : graph), needs: ['scatter'] },
  {
    run: (graph, { precision }, whole) => (whole.includes('attend') ? recogniseAttention(graph, precision) : graph),
    needs: ['matmul'],
    fuses: true,
  },
  { run: propagateChannelsLast, needs: ['transpose'] },
  { run: simplify },
  { run: mergeCommonSubexpressions },
  { run: foldBatchNorm, needs: PRODUCTS, fuses: true },
  { run: fuseEpilogues, needs: PRODUCTS, fuses: true },
  { run: mergeProducts, needs: ['matmul'], fuses: true },
  { run: (graph, { precision }) => applyPrecision(graph, precision), needs: [...PRODUCTS, 'lstm'] },
  { run: padChannels, needs: ['conv', 'convFilter'] },
  { run: splitReductions, needs: ['reduce'] },
  { run: simplify },
  // The next three add views that `simplify` would move back into the products.
  { run: orientWeights, needs: ['matmul'], fuses: true },
  { run: evenFilterPads, needs: ['convFilter'] },
  { run: narrowIntegerProducts, needs: ['matmul'] },
  { run: mergeCommonSubexpressions },
];

function* applyPasses(given: Graph, policy: Policy, whole: readonly FusedKind[]): Coroutine<Hoisted> {
  let graph = given;
  let kinds: ReadonlySet<Op['kind']> | undefined;
  for (const { run, needs, fuses } of PASSES) {
    if (fuses && !policy.fusion) continue;
    if (needs) kinds ??= new Set(traverse(graph.outputs).map(({ op }) => op.kind));
    if (needs && !needs.some((kind) => kinds?.has(kind))) continue;
    [graph, kinds] = [run(graph, policy, whole), undefined];
    yield;
  }
  return hoistWeights(graph);
}

/**
 * Turns a graph into programs, for a device that runs the fused primitives in `whole`. If the graph has checks, `main`
 * has one more output: see `separateChecks`. `updates` has positions among the graph's parameters and outputs.
 */
export function* compileGraph(
  graph: Graph,
  given: Precision | Partial<Policy>,
  whole: readonly FusedKind[] = [],
  updates: readonly Update[] = [],
): Coroutine<Compilation> {
  const policy = policyOf(given);
  const { prepare, main } = yield* applyPasses(graph, policy, whole);
  return { prepare: yield* preparationOf(prepare, policy), main: yield* schedule(main, policy, updates) };
}

/** As `compileGraph`, for a graph whose sizes are of `env`. The program serves every size that passes its guards. */
export function* compileGeneral(
  graph: Graph,
  env: ShapeEnv,
  policy: Policy,
  whole: readonly FusedKind[] = [],
  updates: readonly Update[] = [],
): Coroutine<Compilation<GeneralProgram>> {
  env.origin = 'the compiler';
  // Early values were made before later ones showed which sizes are equal.
  const { prepare, main } = yield* applyPasses(yield* withDims(graph, dim.simplified), policy, whole);
  return { prepare: yield* preparationOf(prepare, policy), main: yield* scheduleGeneral(main, env, policy, updates) };
}
