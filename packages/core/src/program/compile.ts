import type { Coroutine } from '../coroutine.js';
import { debug } from '../debug.js';
import { withDims } from '../generalisation/rebuild.js';
import { behindReshapes, extract, type FlatGraph, flatten, type Graph, traverse } from '../graph.js';
import type { Op } from '../op.js';
import { Assumptions, type Refusals } from '../passes/assumptions.js';
import { propagateChannelsLast } from '../passes/channels-last.js';
import { mergeCommonSubexpressions } from '../passes/common-subexpressions.js';
import { decomposeUnless } from '../passes/decompose-fused.js';
import { fuseEpilogues } from '../passes/epilogues.js';
import { evenFilterPads } from '../passes/even-pads.js';
import { foldBatchNorm } from '../passes/fold-batch-norm.js';
import { foldQuantizers } from '../passes/fold-quantizers.js';
import { hoistSlices } from '../passes/hoist-slices.js';
import { type Hoisted, hoistWeights } from '../passes/hoist-weights.js';
import { keepStatistics } from '../passes/keep-statistics.js';
import { chooseMatvecs } from '../passes/matrix-vectors.js';
import { mergeMatmuls } from '../passes/merge-matmuls.js';
import { narrowIntegerMatmuls } from '../passes/narrow-integers.js';
import { orderScatters } from '../passes/order-scatters.js';
import { orientWeights } from '../passes/orient-weights.js';
import { padChannels } from '../passes/pad-channels.js';
import { padMatmuls } from '../passes/pad-matmuls.js';
import { choosePrecision, narrowContractions } from '../passes/precision.js';
import { quantizeContractions } from '../passes/quantized-contractions.js';
import { recogniseAttention } from '../passes/recognise-attention.js';
import { recogniseAttentionGradient } from '../passes/recognise-attention-gradient.js';
import { roundResiduals } from '../passes/round-residuals.js';
import { type Append, separateAppends, withTailsApart } from '../passes/separate-appends.js';
import { separateChecks } from '../passes/separate-checks.js';
import { simplify } from '../passes/simplify.js';
import { splitReductions } from '../passes/split-reductions.js';
import type { Precision } from '../policy.js';
import { type Policy, policyOf } from '../policy.js';
import { inlineCalls } from '../primitives/calls.js';
import { reduce } from '../primitives/reductions.js';
import * as dim from '../symbolic/dim.js';
import type { ShapeEnv } from '../symbolic/shape-env.js';
import { DEFAULT_TARGET, type Target } from '../target.js';
import { printGraph } from '../text-form.js';
import { byteLengthOf, parameter, type Value } from '../value.js';
import type { Program, Update } from './format.js';
import type { GeneralProgram } from './general.js';
import { type Aliases, type Stage, schedule, scheduleGeneral } from './schedule.js';

/** A graph that computes one value from weights, and the positions of the weights that are its parameters. */
interface Recipe {
  readonly graph: FlatGraph;
  readonly inputs: readonly number[];
}

function recipeOf(output: Value, positionOf: (weight: Value) => number): Recipe {
  // A weight may come in any shape, and its recipe must be the same for each.
  const isWeight = (value: Value): boolean => behindReshapes(value).op.kind === 'parameter';
  const weights = traverse([output], isWeight).filter(isWeight);
  const inputs = weights.map((value) => positionOf(behindReshapes(value)));
  return { graph: flatten(extract(weights, [output], (value) => parameter(value, 'weight'))), inputs };
}

export interface Preparation extends Stage {
  readonly outputBytes: readonly number[];
  /** One for each output, with positions among the program's inputs. */
  readonly recipes: readonly Recipe[];
}

function* preparationOf(graph: Graph, policy: Policy, target: Target): Coroutine<Preparation | undefined> {
  if (graph.outputs.length === 0) return undefined;
  const stage = yield* schedule(graph, policy, target);
  const positionOf = (weight: Value): number => stage.inputs.indexOf(graph.parameters.indexOf(weight));
  const recipes = graph.outputs.map((output) => recipeOf(output, positionOf));
  return { ...stage, outputBytes: graph.outputs.map(byteLengthOf), recipes };
}

/** The recipe of one bool, which must be true for a program to be right. Its positions are among the graph's parameters. */
export interface Assumption extends Recipe {
  /** Compiling with this key refused gives a program that does without it. */
  readonly key: string;
}

function assumptionsOf({ conditions }: Assumptions, { parameters }: Graph): Assumption[] {
  const positionOf = (weight: Value): number => parameters.indexOf(weight);
  return [...conditions].map(([key, condition]) => ({ key, ...recipeOf(reduce('min', condition, [0]), positionOf) }));
}

export interface Compilation<Kind = Program> {
  /** Transforms the weights. It is absent when they are used as they are. */
  readonly prepare?: Preparation;
  /** Its inputs index the graph's parameters followed by the outputs of `prepare`. */
  readonly main: Stage<Kind>;
  readonly assumptions: readonly Assumption[];
  /** For these, `main` writes only what follows the input. */
  readonly appends: readonly Append[];
}

/** What the passes know of a graph beside its policy. */
interface Context {
  readonly target: Target;
  readonly assumptions: Assumptions;
  /** The graph appends to a cache, so it is a decoder's, for a prompt or for a token. Both must use the same weights. */
  readonly decodes: boolean;
}

interface Pass {
  readonly name: string;
  run(graph: Graph, policy: Policy, context: Context): Graph;
  /** It changes nothing in a graph that has none of these. */
  readonly needs?: readonly Op['kind'][];
  /** Or in one that has no 8-bit values. */
  readonly needsBytes?: boolean;
  readonly fuses?: boolean;
}

const CONTRACTIONS = ['matmul', 'conv', 'convData', 'convFilter'] as const;

/** cuDNN runs the LSTM and attention's gradient, and does not promise the same bits each time. */
const fusedUnder = ({ cudnn, deterministic, fusion }: Policy, { fused }: Target): Target['fused'] =>
  fused.filter((kind) =>
    kind === 'lstm' || kind === 'attentionGradient' ? cudnn && !deterministic && (fusion || kind === 'lstm') : true,
  );

const PASSES: readonly Pass[] = [
  {
    name: 'decompose-fused',
    run: (graph, policy, { target }) => decomposeUnless(graph, fusedUnder(policy, target), target),
    needs: ['lstm', 'attend', 'attentionGradient'],
  },
  {
    name: 'order-scatters',
    run: (graph, { deterministic }) => (deterministic ? orderScatters(graph) : graph),
    needs: ['scatter'],
  },
  {
    name: 'recognise-attention',
    run: (graph, { precision }, { target }) => recogniseAttention(graph, precision, target),
    needs: ['matmul'],
    fuses: true,
  },
  {
    name: 'recognise-attention-gradient',
    run: (graph, { precision }, { target }) => recogniseAttentionGradient(graph, precision, target),
    needs: ['matmul'],
    fuses: true,
  },
  { name: 'channels-last', run: propagateChannelsLast, needs: ['transpose'] },
  { name: 'simplify', run: simplify },
  { name: 'common-subexpressions', run: mergeCommonSubexpressions },
  { name: 'hoist-slices', run: hoistSlices, needs: ['slice'], fuses: true },
  {
    name: 'precision',
    run: (graph, { precision }) => choosePrecision(graph, precision),
    needs: [...CONTRACTIONS, 'lstm'],
  },
  { name: 'round-residuals', run: roundResiduals, needs: CONTRACTIONS },
  {
    name: 'fold-batch-norm',
    run: (graph, _, { assumptions }) => foldBatchNorm(graph, assumptions),
    needs: CONTRACTIONS,
    fuses: true,
  },
  {
    name: 'epilogues',
    run: (graph, _, { assumptions }) => fuseEpilogues(graph, assumptions),
    needs: CONTRACTIONS,
    fuses: true,
  },
  // A matvec reads several matrices where they lie, so a decoder has no use for a merged or a padded copy.
  {
    name: 'merge-matmuls',
    run: (graph, _, { decodes }) => (decodes ? graph : mergeMatmuls(graph)),
    needs: ['matmul'],
    fuses: true,
  },
  { name: 'narrow-contractions', run: narrowContractions, needs: CONTRACTIONS },
  {
    name: 'quantized-contractions',
    run: (graph, _, { target }) => quantizeContractions(graph, target),
    needs: ['matmul', 'conv'],
    needsBytes: true,
  },
  { name: 'pad-channels', run: (graph, _, { target }) => padChannels(graph, target), needs: ['conv', 'convFilter'] },
  {
    name: 'pad-matmuls',
    run: (graph, _, { decodes, target }) => (decodes ? graph : padMatmuls(graph, target)),
    needs: ['matmul'],
    fuses: true,
  },
  { name: 'split-reductions', run: splitReductions, needs: ['reduce'] },
  { name: 'simplify', run: simplify },
  // The next three add views that `simplify` would move back into the contractions.
  {
    name: 'orient-weights',
    run: (graph, _, { decodes }) => orientWeights(graph, decodes),
    needs: ['matmul'],
    fuses: true,
  },
  {
    name: 'even-pads',
    run: (graph, _, { target }) => (target.needsEvenFilterPads ? evenFilterPads(graph) : graph),
    needs: ['convFilter'],
  },
  { name: 'narrow-integers', run: narrowIntegerMatmuls, needs: ['matmul'], needsBytes: true },
  { name: 'fold-quantizers', run: foldQuantizers, needs: ['matmul', 'conv'], needsBytes: true, fuses: true },
  { name: 'common-subexpressions', run: mergeCommonSubexpressions },
];

const kindsIn = ({ outputs }: Graph): ReadonlySet<Op['kind']> => new Set(traverse(outputs).map(({ op }) => op.kind));

/** Under the setting `debug`, prints each graph that differs from the one before it. */
function graphPrinter(): (title: string, graph: Graph) => void {
  let previous = '';
  return (title, graph) =>
    debug('passes', title, () => {
      const text = printGraph(graph);
      const isNew = text !== previous;
      previous = text;
      return isNew ? text : undefined;
    });
}

function* applyPasses(
  given: Graph,
  policy: Policy,
  target: Target,
  refused?: Refusals,
): Coroutine<Hoisted & Pick<Compilation, 'assumptions' | 'appends'>> {
  const first = kindsIn(given);
  const checked = first.has('check') ? separateChecks(given) : given;
  yield;
  const { graph: inlined, appends } = separateAppends(first.has('call') ? inlineCalls(checked) : checked);
  const context = { target, assumptions: new Assumptions(refused), decodes: appends.length > 0 };
  let graph = inlined;
  let kinds: ReadonlySet<Op['kind']> | undefined;
  const show = graphPrinter();
  show('the graph', graph);
  const hasBytes = traverse(graph.outputs).some(({ dtype }) => dtype === 'int8' || dtype === 'uint8');
  for (const { name, run, needs, needsBytes, fuses } of PASSES) {
    if ((fuses && !policy.fusion) || (needsBytes && !hasBytes)) continue;
    if (needs) kinds ??= kindsIn(graph);
    if (needs && !needs.some((kind) => kinds?.has(kind))) continue;
    [graph, kinds] = [run(graph, policy, context), undefined];
    show(`after ${name}`, graph);
    yield;
  }
  const { prepare, main } = hoistWeights(graph);
  yield;
  const kept = kindsIn(main).has('attentionGradient') ? keepStatistics(main) : main;
  const last = withTailsApart(chooseMatvecs(kept, context.decodes, policy.fusion), appends);
  show('after hoist-weights, keep-statistics and matrix-vectors', last);
  return { prepare, main: last, appends, assumptions: assumptionsOf(context.assumptions, graph) };
}

/** A cache is appended to where it lies, so it is never overwritten. */
const aliasesOf = (updates: readonly Update[], appends: readonly Append[]): Aliases => ({
  updates: updates.filter(({ output }) => !appends.some((append) => append.output === output)),
  appends,
});

/**
 * Turns a graph into programs, for a target. If the graph has checks, `main`
 * has one more output: see `separateChecks`. `updates` has positions among the graph's parameters and outputs.
 */
export function* compileGraph(
  graph: Graph,
  given: Precision | Partial<Policy>,
  target = DEFAULT_TARGET,
  updates: readonly Update[] = [],
  refused?: Refusals,
): Coroutine<Compilation> {
  const policy = policyOf(given);
  const { prepare, main, ...rest } = yield* applyPasses(graph, policy, target, refused);
  const aliases = aliasesOf(updates, rest.appends);
  return {
    ...rest,
    prepare: yield* preparationOf(prepare, policy, target),
    main: yield* schedule(main, policy, target, aliases),
  };
}

/** As `compileGraph`, for a graph whose sizes are of `env`. The program serves every size that passes its guards. */
export function* compileGeneral(
  graph: Graph,
  env: ShapeEnv,
  policy: Policy,
  target = DEFAULT_TARGET,
  updates: readonly Update[] = [],
  refused?: Refusals,
): Coroutine<Compilation<GeneralProgram>> {
  env.origin = 'the compiler';
  // Early values were made before later ones showed which sizes are equal.
  const { prepare, main, ...rest } = yield* applyPasses(
    yield* withDims(graph, dim.simplified),
    policy,
    target,
    refused,
  );
  return {
    prepare: yield* preparationOf(prepare, policy, target),
    main: yield* scheduleGeneral(main, env, policy, target, aliasesOf(updates, rest.appends)),
    ...rest,
  };
}
