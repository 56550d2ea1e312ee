import { bytesPer, type Dim, type Dims, dim, type Graph, nameOf, traverse, type Value } from '@sinter/core';
import { Emitter } from './emitter.js';
import { counter, type Index, scaled, shifted } from './indices.js';
import { emitReductions, emitTeamReductions, reducedAxes } from './reductions.js';
import { type Kernel, THREADS, Writer } from './writer.js';

/** Enough threads to fill a large GPU. */
const WANTED_THREADS = 1 << 18;
/** Below this many elements a kernel is only a launch, and one source can serve whatever their number divides by. */
const MIN_VECTORISED = 4096;
export const MAX_LANES = 8;
/** A reduction this short is not worth sharing between threads. */
const MAX_ALONE = 16;
/** A reduction of this few elements takes as long as one thread does, so each thread has one column. */
const MAX_BRIEF = 1 << 17;

/** Runs of lanes for a thread, each with the number of elements from which it pays. */
const TURNS = [
  { turns: 4, from: 1 << 25 },
  { turns: 2, from: 1 << 22 },
];
const COSTLY = ['erf', 'tanh'];

export const ceilPowerOfTwo = (x: number): number => 2 ** Math.max(0, Math.ceil(Math.log2(x)));

/** The sizes of all the values that a graph has to index. */
export const extentsOf = ({ outputs }: Graph): Dims => traverse(outputs).map(({ numel }) => numel);

/** How many elements a kernel goes through. A symbolic number of them counts as very many. */
export function workOf({ outputs }: Graph): number {
  const loops = traverse(outputs).filter(({ op }) =>
    ['reduce', 'fold', 'attend', 'reduceScores', 'attentionGradient'].includes(op.kind),
  );
  const sizes = [outputs[0].numel, ...loops.map(({ inputs }) => inputs[0].numel)];
  return dim.areNumbers(sizes) ? Math.max(...sizes) : Infinity;
}

/** The margin leaves room for padding, and for the threads beyond the last element. Symbolic extents are guarded. */
export const indexTypeFor = (extents: Dims): 'i32' | 'i64' =>
  extents.some((extent) => dim.hint(extent) >= 2 ** 30) || !extents.every((extent) => dim.less(extent, 2 ** 30))
    ? 'i64'
    : 'i32';

/** The reductions whose element i is needed for element i of the outputs. */
function leadingReductions({ outputs }: Graph): Value[] {
  const [{ numel }] = outputs;
  const pointwise = (value: Value): boolean =>
    value.numel === numel && ['elementwise', 'cast', 'reshape', 'broadcast'].includes(value.op.kind);
  return traverse(outputs, (value) => !pointwise(value)).filter(
    (value) => value.op.kind === 'reduce' && value.numel === numel,
  );
}

/** How many neighbours of `count` elements to take at a time, so that the narrowest large buffer moves 16 bytes. */
export function lanesFor(graph: Graph, count: Dim, specialised: boolean): number {
  if (!specialised && extentsOf(graph).every((extent) => dim.provesLess(extent, MIN_VECTORISED))) return 1;
  const buffers = [...graph.parameters, ...graph.outputs];
  const largest = Math.max(...buffers.map(({ numel }) => dim.hint(numel)));
  const widths = buffers
    .filter(({ numel, dtype }) => 4 * dim.hint(numel) >= largest && dtype !== 'bool')
    .map(({ dtype }) => bytesPer(dtype));
  let lanes = Math.min(MAX_LANES, 16 / Math.min(4, ...widths));
  while (!dim.isMultiple(count, lanes)) lanes /= 2;
  return lanes;
}

interface Mapping {
  /** Results that one team computes, and reduced elements that a member takes at a time. */
  readonly lanes: number;
  readonly run: number;
  /** A power of two, which a general kernel is given at each run. */
  readonly teamSize: Dim;
  /** Whether a team's members are neighbouring threads, as suits a reduction along memory. */
  readonly alongMemory: boolean;
}

const teamAlongMemory = (results: number, runs: number): number =>
  Math.min(THREADS, Math.max(32, ceilPowerOfTwo(WANTED_THREADS / results)), ceilPowerOfTwo(runs));

const teamAcrossMemory = (teams: number, extent: number): number =>
  Math.min(THREADS / 2, ceilPowerOfTwo(WANTED_THREADS / teams), ceilPowerOfTwo(extent / 4));

function mappingFor(graph: Graph, reduction: Value | undefined, specialised: boolean): Mapping {
  const [{ numel }] = graph.outputs;
  const alone = { lanes: lanesFor(graph, numel, specialised), run: 1, teamSize: 1, alongMemory: false };
  if (!reduction) return alone;
  const { sizes, strides } = reducedAxes(reduction);
  const extent = dim.product(sizes);
  if (dim.provesAtMost(extent, MAX_ALONE)) return alone;
  if (strides.at(-1) === 1) {
    const run = lanesFor(graph, extent, specialised);
    const teamSize = dim.derive('teamAlong', teamAlongMemory, [numel, dim.floorDiv(extent, run)], 1);
    return { lanes: 1, run, teamSize, alongMemory: true };
  }
  const lanes = specialised && dim.provesAtMost(dim.mul(numel, extent), MAX_BRIEF) ? 1 : alone.lanes;
  return {
    ...alone,
    lanes,
    teamSize: dim.derive('teamAcross', teamAcrossMemory, [dim.floorDiv(numel, lanes), extent], 1),
  };
}

/**
 * How many runs of lanes a thread takes. A costly function of 16-bit elements reaches the card's power limit, so each
 * instruction counts, and a thread's set-up is shared. Any other kernel is a little faster with one.
 */
function turnsFor({ outputs }: Graph, lanes: number): number {
  const [{ numel: size }] = outputs;
  if (typeof size !== 'number' || lanes < MAX_LANES || !traverse(outputs).some(({ op }) => COSTLY.includes(nameOf(op))))
    return 1;
  return TURNS.find(({ turns, from }) => size >= from && size % (turns * lanes * THREADS) === 0)?.turns ?? 1;
}

/**
 * One kernel for a graph of fusable primitives. Its buffers are the parameters, then the outputs. These have one size, but
 * that the first may be those of `joinColumns`, which are stored as a reduction passes over them.
 */
export function fusedKernel(whole: Graph, specialised: boolean): Kernel {
  const { parameters } = whole;
  const first = whole.outputs.findIndex(({ numel }) => numel === whole.outputs[whole.outputs.length - 1].numel);
  const [swept, outputs] = [whole.outputs.slice(0, first), whole.outputs.slice(first)];
  const graph = { parameters, outputs };
  const writer = new Writer(specialised, indexTypeFor(extentsOf(whole)));
  const emitter = new Emitter(writer, parameters);
  const reductions = leadingReductions(graph);
  const { lanes, run, teamSize, alongMemory } = mappingFor(graph, reductions[0], specialised);
  const turns = reductions.length === 0 && specialised ? turnsFor(graph, lanes) : 1;
  const [teams, teamsInBlock] = [dim.floorDiv(outputs[0].numel, lanes), dim.floorDiv(turns * THREADS, teamSize)];
  const index = writer.indexType;

  const positionsOf = (team: string): Index[] =>
    Array.from({ length: lanes }, (_, lane) =>
      shifted(scaled(counter(team, dim.sub(teams, (turns - 1) * THREADS)), lanes), lane),
    );

  const sweep = (positions: readonly Index[]): void => {
    for (const [i, names] of swept.map((output) => emitter.emit(output, positions)).entries())
      emitter.store(`p${parameters.length + i}`, swept[i], positions, names);
  };

  const finish = (positions: readonly Index[], reduced: readonly string[][]): void => {
    for (const [r, names] of reduced.entries()) emitter.bind(reductions[r], positions, names);
    // Every load comes before the first store, so an output may share its buffer with an input that is read in step.
    const runs = Array.from({ length: turns }, (_, turn) => positions.map((at) => shifted(at, turn * THREADS * lanes)));
    const results = outputs.map((output) => emitter.emit(output, runs.flat()));
    for (const [turn, run] of runs.entries()) {
      for (const [i, output] of outputs.entries())
        emitter.store(
          `p${parameters.length + first + i}`,
          output,
          run,
          results[i].slice(turn * lanes, (turn + 1) * lanes),
        );
    }
  };

  if (teamSize === 1) {
    const thread = writer.constant(index, `(${index})block * ${turns * THREADS} + threadIdx.x`);
    writer.line(`if (${thread} >= ${writer.size(teams)}) return;`);
    const positions = positionsOf(thread);
    finish(positions, reductions.length > 0 ? emitReductions(emitter, reductions, positions, sweep) : []);
  } else {
    const fastest = writer.ownSize(alongMemory ? teamSize : teamsInBlock);
    const [low, high] = ['%', '/'].map((operator) => writer.constant('i32', `threadIdx.x ${operator} (u32)${fastest}`));
    const [member, place] = alongMemory ? [low, high] : [high, low];
    const team = writer.constant(index, `(${index})block * ${writer.ownSize(teamsInBlock)} + ${place}`);
    // A team beyond the last repeats the last one's work, because every thread must reach the barriers.
    const positions = positionsOf(writer.constant(index, `minimum<${index}>(${team}, ${writer.size(teams)} - 1)`));
    const spacing = alongMemory ? 1 : teamsInBlock;
    const reduced = emitTeamReductions(emitter, reductions, positions, { size: teamSize, member, spacing, run }, sweep);
    writer.line(`if (${member} > 0 || ${team} >= ${writer.size(teams)}) return;`);
    finish(positions, reduced);
  }
  const dtypes = [...parameters, ...whole.outputs].map(({ dtype }) => dtype);
  return writer.finish(dtypes, dim.ceilDiv(teams, teamsInBlock));
}
