import { bytesPer, type Graph, nameOf, sizeOf, traverse, type Value } from '@sinter/core';
import { Emitter } from './emitter.js';
import { type Index, scaled, shifted, variable } from './indices.js';
import { emitReductions, emitTeamReductions, reducedAxes } from './reductions.js';
import { type Kernel, THREADS, Writer } from './writer.js';

/** Enough threads to fill a large GPU. */
const WANTED_THREADS = 1 << 18;
/** Below this many elements a kernel is only a launch, and one source can serve whatever their number divides by. */
const LEAST_VECTORISED = 4096;
export const MOST_LANES = 8;
/** A reduction this short is not worth sharing between threads. */
const MOST_ALONE = 16;

/** Runs of lanes for a thread, each with the number of elements from which it pays. */
const TURNS = [
  { turns: 4, from: 1 << 25 },
  { turns: 2, from: 1 << 22 },
];
const COSTLY = ['erf', 'tanh'];

export const ceilPowerOfTwo = (x: number): number => 2 ** Math.max(0, Math.ceil(Math.log2(x)));

/** The size of the largest value that a graph has to index. */
export const extentOf = ({ outputs }: Graph): number => Math.max(...traverse(outputs).map(({ size }) => size));

/** How many elements a kernel goes through. */
export function workOf({ outputs }: Graph): number {
  const loops = traverse(outputs).filter(({ op }) => ['reduce', 'fold', 'attend'].includes(op.kind));
  return Math.max(outputs[0].size, ...loops.map(({ inputs }) => inputs[0].size));
}

/** The margin leaves room for padding, and for the threads beyond the last element. */
export const indexTypeFor = (extent: number): 'i32' | 'i64' => (extent < 2 ** 30 ? 'i32' : 'i64');

/** The reductions whose element i is needed for element i of the outputs. */
function leadingReductions({ outputs }: Graph): Value[] {
  const [{ size }] = outputs;
  const pointwise = (value: Value): boolean =>
    value.size === size && ['elementwise', 'cast', 'reshape', 'broadcast'].includes(value.op.kind);
  return traverse(outputs, (value) => !pointwise(value)).filter(
    (value) => value.op.kind === 'reduce' && value.size === size,
  );
}

/** How many neighbours of `count` elements to take at a time, so that the narrowest large buffer moves 16 bytes. */
export function lanesFor(graph: Graph, count: number, specialised: boolean): number {
  if (!specialised && extentOf(graph) < LEAST_VECTORISED) return 1;
  const buffers = [...graph.parameters, ...graph.outputs];
  const largest = Math.max(...buffers.map(({ size }) => size));
  const widths = buffers
    .filter(({ size, dtype }) => 4 * size >= largest && dtype !== 'bool')
    .map(({ dtype }) => bytesPer(dtype));
  let lanes = Math.min(MOST_LANES, 16 / Math.min(4, ...widths));
  while (count % lanes !== 0) lanes /= 2;
  return lanes;
}

interface Mapping {
  /** Results that one team computes, and reduced elements that a member takes at a time. */
  readonly lanes: number;
  readonly run: number;
  readonly teamSize: number;
  /** Whether a team's members are neighbouring threads, as suits a reduction along memory. */
  readonly alongMemory: boolean;
}

function mappingFor(graph: Graph, reduction: Value | undefined, specialised: boolean): Mapping {
  const [{ size }] = graph.outputs;
  const alone = { lanes: lanesFor(graph, size, specialised), run: 1, teamSize: 1, alongMemory: false };
  if (!reduction) return alone;
  const { sizes, strides } = reducedAxes(reduction);
  const extent = sizeOf(sizes);
  if (extent <= MOST_ALONE) return alone;

  if (strides.at(-1) === 1) {
    const run = lanesFor(graph, extent, specialised);
    const wanted = Math.max(32, ceilPowerOfTwo(WANTED_THREADS / size));
    return { lanes: 1, run, teamSize: Math.min(THREADS, wanted, ceilPowerOfTwo(extent / run)), alongMemory: true };
  }
  const wanted = ceilPowerOfTwo((WANTED_THREADS * alone.lanes) / size);
  return { ...alone, teamSize: Math.min(THREADS / 2, wanted, ceilPowerOfTwo(extent / 4)) };
}

/**
 * How many runs of lanes a thread takes. A costly function of 16-bit elements reaches the card's power limit, so each
 * instruction counts, and a thread's set-up is shared. Any other kernel is a little faster with one.
 */
function turnsFor({ outputs }: Graph, lanes: number): number {
  const [{ size }] = outputs;
  if (lanes < MOST_LANES || !traverse(outputs).some(({ op }) => COSTLY.includes(nameOf(op)))) return 1;
  return TURNS.find(({ turns, from }) => size >= from && size % (turns * lanes * THREADS) === 0)?.turns ?? 1;
}

/**
 * One kernel for a graph of fusable primitives whose outputs have one size. Its buffers are the parameters, then those.
 */
export function fusedKernel(graph: Graph, specialised: boolean): Kernel {
  const { parameters, outputs } = graph;
  const writer = new Writer(specialised, indexTypeFor(extentOf(graph)));
  const emitter = new Emitter(writer, parameters);
  const reductions = leadingReductions(graph);
  const { lanes, run, teamSize, alongMemory } = mappingFor(graph, reductions[0], specialised);
  const turns = reductions.length === 0 && specialised ? turnsFor(graph, lanes) : 1;
  const [teams, teamsInBlock] = [outputs[0].size / lanes, (turns * THREADS) / teamSize];
  const index = writer.indexType;

  const positionsOf = (team: string): Index[] =>
    Array.from({ length: lanes }, (_, lane) =>
      shifted(scaled(variable(team, 0, teams - 1 - (turns - 1) * THREADS), lanes), lane),
    );

  const finish = (positions: readonly Index[], reduced: readonly string[][]): void => {
    for (const [r, names] of reduced.entries()) emitter.bind(reductions[r], positions, names);
    // Every load comes before the first store, so an output may share its buffer with an input that is read in step.
    const runs = Array.from({ length: turns }, (_, turn) => positions.map((at) => shifted(at, turn * THREADS * lanes)));
    const results = outputs.map((output) => emitter.emit(output, runs.flat()));
    for (const [turn, run] of runs.entries()) {
      for (const [i, output] of outputs.entries())
        emitter.store(`p${parameters.length + i}`, output, run, results[i].slice(turn * lanes, (turn + 1) * lanes));
    }
  };

  if (teamSize === 1) {
    const thread = writer.constant(index, `(${index})block * ${teamsInBlock} + threadIdx.x`);
    writer.line(`if (${thread} >= ${writer.size(teams)}) return;`);
    const positions = positionsOf(thread);
    finish(positions, reductions.length > 0 ? emitReductions(emitter, reductions, positions) : []);
  } else {
    const fastest = writer.ownSize(alongMemory ? teamSize : teamsInBlock);
    const [low, high] = ['%', '/'].map((operator) => writer.constant('i32', `threadIdx.x ${operator} (u32)${fastest}`));
    const [member, place] = alongMemory ? [low, high] : [high, low];
    const team = writer.constant(index, `(${index})block * ${writer.ownSize(teamsInBlock)} + ${place}`);
    // A team beyond the last repeats the last one's work, because every thread must reach the barriers.
    const positions = positionsOf(writer.constant(index, `minimum<${index}>(${team}, ${writer.size(teams)} - 1)`));
    const spacing = alongMemory ? 1 : teamsInBlock;
    const reduced = emitTeamReductions(emitter, reductions, positions, { size: teamSize, member, spacing, run });
    writer.line(`if (${member} > 0 || ${team} >= ${writer.size(teams)}) return;`);
    finish(positions, reduced);
  }
  const dtypes = [...parameters, ...outputs].map(({ dtype }) => dtype);
  return { ...writer.finish(dtypes, Math.ceil(teams / teamsInBlock)), guarded: true };
}
