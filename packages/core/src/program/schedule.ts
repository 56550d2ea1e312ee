import type { Coroutine } from '../coroutine.js';
import { debug } from '../debug.js';
import { behindReshapes, type Graph } from '../graph.js';
import { fuse, type Group } from '../passes/fuse.js';
import { joinColumns } from '../passes/join-columns.js';
import { joinByteContractions, joinContractions } from '../passes/join-contractions.js';
import { joinPrologues } from '../passes/join-prologues.js';
import { joinRows } from '../passes/join-rows.js';
import { mergeGroups } from '../passes/merge-groups.js';
import { type Job, lengthOf, overlap, type Slot, soonestFirst } from '../passes/overlap.js';
import type { Append } from '../passes/separate-appends.js';
import { timeOf, workIn } from '../passes/work.js';
import { DEFAULT_POLICY, type Policy } from '../policy.js';
import { hasFewQueries } from '../primitives/few-queries.js';
import * as dim from '../symbolic/dim.js';
import type { ShapeEnv } from '../symbolic/shape-env.js';
import { DEFAULT_TARGET, type Target } from '../target.js';
import { byteCountOf, byteLengthOf, Value } from '../value.js';
import { type Arena, blocksOf, planArena } from './arena.js';
import type { Program, Update } from './format.js';
import { outerBuffers, type Step } from './format.js';
import type { GeneralProgram } from './general.js';
import { canOverwrite, draftOf, readersIn, type StepDraft, writersIn } from './step-drafts.js';
import { printProgram } from './text-form.js';

/** A program, and for each of its inputs the parameter of the graph that it is. Unused parameters are left out. */
export interface Stage<Kind = Program> {
  readonly program: Kind;
  readonly inputs: readonly number[];
}

/** Streams must be expected to save this share of the time, for at most this much more memory. */
const MIN_GAIN = 0.04;
const MAX_GROWTH = 1.1;
const FREE_GROWTH = 64 << 20;
const MIN_OVERLAPPED = 8;

/** The outputs that may share memory with inputs, by their positions among the graph's outputs and parameters. */
export interface Aliases {
  readonly updates?: readonly Update[];
  readonly appends?: readonly Append[];
}

/** The rows that one token adds to a cache are about this few. */
const MAX_SHORT_TAIL = 1 << 14;

const isShortTail = ({ op, numel }: Value): boolean =>
  op.kind === 'broadcast' && dim.provesAtMost(numel, MAX_SHORT_TAIL);

/** Nothing waits for what is appended to a cache, so those steps go last, where one launch can take many of them. */
function withTailsLast(groups: Group[], tails: ReadonlySet<Value>): Group[] {
  const last = groups.filter(({ stored }) => tails.has(stored[0])).map((group) => ({ ...group, isApart: true }));
  return [...groups.filter(({ stored }) => !tails.has(stored[0])), ...last];
}

/** Each output needs memory of its own, so one that is a parameter or a repeat becomes a copy. */
function distinctOutputs(outputs: readonly Value[]): Value[] {
  const taken = new Set<Value>();
  return outputs.map(behindReshapes).map((value) => {
    const shared = value.op.kind === 'parameter' || taken.has(value);
    taken.add(value);
    return shared ? new Value({ kind: 'broadcast' }, [value], value.dims, value.dtype) : value;
  });
}

/** A graph as steps whose values have no places yet. */
interface StepDrafts {
  readonly drafts: readonly StepDraft[];
  readonly jobs: readonly Job[];
  readonly inputs: readonly number[];
  /** The buffer of each of the program's inputs and outputs. */
  readonly outside: ReadonlyMap<Value, number>;
  readonly updates: readonly Update[];
}

/** One stream, unless several are expected to pay. */
function* arrange({ drafts, jobs, outside }: StepDrafts, target: Target): Coroutine<Arena> {
  const serial = planArena(drafts, overlap(jobs, { ...target, streams: 1 }), outside);
  if (drafts.length < MIN_OVERLAPPED) return serial;
  let best = serial;
  // The order of recording keeps lifetimes short. The other lets a later chain run beside an earlier one.
  for (const turns of [jobs.keys(), soonestFirst(jobs)]) {
    yield;
    const slots = overlap(jobs, target, turns);
    if (lengthOf(slots) > (1 - MIN_GAIN) * lengthOf(best.slots)) continue;
    const spread = planArena(drafts, slots, outside);
    if (spread.bytes <= MAX_GROWTH * serial.bytes + FREE_GROWTH) best = spread;
  }
  return best;
}

/** `wanted` has positions among the graph's parameters and outputs. Those that can be done in place are kept. */
function* draftsOf(
  graph: Graph,
  policy: Policy,
  target: Target,
  { updates: wanted = [], appends = [] }: Aliases,
  isExact: boolean,
): Coroutine<StepDrafts> {
  const outputs = distinctOutputs(graph.outputs);
  const roots = outputs.filter(({ numel }) => numel !== 0);
  const tails = new Set(appends.map(({ output }) => outputs[output]).filter(isShortTail));
  let groups = withTailsLast(fuse(roots, policy.fusion, tails), tails);
  const joins = [
    () => joinByteContractions(groups, outputs, isExact),
    () => mergeGroups(groups),
    () => joinRows(groups),
    () => joinColumns(groups),
    () => joinPrologues(groups, outputs),
    // Only the tuner can tell whether a generated kernel gains by these.
    () => (isExact ? joinContractions(groups, outputs, target) : groups),
  ];
  for (const join of policy.fusion ? joins : []) {
    yield;
    groups = join();
  }
  const needed = new Set([...outputs, ...groups.flatMap(({ reads }) => [...reads.keys()])]);
  const drafts: StepDraft[] = [];
  for (const group of groups) {
    yield;
    drafts.push(draftOf(group, needed));
  }
  const inputs = graph.parameters.flatMap((value, index) => (needed.has(value) ? [index] : []));
  const outside = new Map([...inputs.map((index) => graph.parameters[index]), ...outputs].map((x, id) => [x, id]));
  const [readers, writers] = [readersIn(drafts), writersIn(drafts)];
  const jobs = drafts.map((draft) => ({
    time: timeOf(workIn(draft.body), target.costs),
    needs: draft.inputs.flatMap((input) => writers.get(input) ?? []),
  }));
  const updates = wanted.flatMap(({ input, output }) => {
    const [before, after] = [graph.parameters[input], outputs[output]];
    const [reading, writer] = [readers.get(before), writers.get(after)];
    if (!reading || writer === undefined || reading[reading.length - 1] > writer) return [];
    if (!canOverwrite(drafts[writer], before, after)) return [];
    jobs[writer].needs.push(...reading.filter((reader) => reader !== writer));
    return [{ input: outside.get(before) as number, output }];
  });
  yield;
  return { drafts, jobs, inputs, outside, updates };
}

function stepsOf({ drafts, outside }: StepDrafts, slots: readonly Slot[], homes: ReadonlyMap<Value, number>): Step[] {
  const idsOf = (values: readonly Value[]): number[] =>
    values.map((value) => outside.get(value) ?? outside.size + (homes.get(value) as number));
  return slots.map(({ job, stream }) => {
    const draft = drafts[job];
    return { body: draft.body, inputs: idsOf(draft.inputs), outputs: idsOf(draft.outputs), stream };
  });
}

/** Fuses a graph into steps, and gives every value that reaches memory a place. */
export function* schedule(
  graph: Graph,
  policy = DEFAULT_POLICY,
  target = DEFAULT_TARGET,
  aliases: Aliases = {},
): Coroutine<Stage> {
  const all = yield* draftsOf(graph, policy, target, aliases, true);
  const { inputs, outside, updates } = all;
  const arena = yield* arrange(all, target);
  const buffers = [...outerBuffers([...outside.keys()].map(byteLengthOf), inputs.length), ...arena.buffers];
  const steps = stepsOf(all, arena.slots, arena.homes);
  const program = { buffers, steps, arenaBytes: arena.bytes, updates, policy };
  debug('programs', 'exact program', () => printProgram(program));
  return { program, inputs };
}

/** As `schedule`, for a graph whose sizes are of `env`. Its steps run in order, and are given places at each run. */
export function* scheduleGeneral(
  graph: Graph,
  env: ShapeEnv,
  policy: Policy,
  target: Target,
  aliases: Aliases,
): Coroutine<Stage<GeneralProgram>> {
  const all = yield* draftsOf(graph, policy, target, aliases, false);
  const { inputs, outside, updates } = all;
  const slots = overlap(all.jobs, { ...target, streams: 1 });
  const { blocks, homes } = blocksOf(all.drafts, slots, outside);
  const outerBytes = [...outside.keys()].map(byteCountOf);
  const steps = stepsOf(all, slots, homes);
  const isStep = all.drafts.some(({ outputs }) => hasFewQueries(outputs[0]));
  const decodes = aliases.appends?.length ? (isStep ? 'step' : 'prompt') : undefined;
  const program: GeneralProgram = {
    env,
    outerBytes,
    inputCount: inputs.length,
    blocks,
    steps,
    updates,
    policy,
    decodes,
  };
  debug('programs', 'general program', () => printProgram(program));
  return { program, inputs };
}
