// The kernel of a row step, such as a softmax or a layer norm. A team of neighbouring threads takes each row through
// every round of reductions, and then writes it.

import { dim, type Graph, type Rows } from '@sinter/core';
import { Emitter } from './emitter.js';
import { ceilPowerOfTwo, extentsOf, indexTypeFor, lanesFor, MAX_LANES } from './fused.js';
import { type RowLayout, RowTeam, roundsOf } from './row-team.js';
import { type Kernel, THREADS, Writer } from './writer.js';

/** How many runs of its row a thread can keep in registers. */
const MAX_HELD = 4;
/** This many runs of 16 bytes fill a line of the cache. */
const MIN_TEAM = 8;
/** With fewer threads than this in all, a larger team finishes sooner. */
const WANTED_THREADS = 1 << 16;
/** Rows of this many runs get the largest block, so that few are under way at once and later rounds find them in the cache. */
const LONG_ROW = 4096;
const MAX_THREADS = 1024;

function layoutFor(graph: Graph, { count, length }: Rows, specialised: boolean): RowLayout {
  const lanes = lanesFor(graph, length, specialised);
  if (dim.isSymbolic(length)) {
    const teamFor = (runs: number): number => Math.min(THREADS, ceilPowerOfTwo(runs / MAX_HELD));
    return { run: lanes, teamSize: dim.derive('rowTeam', teamFor, [dim.floorDiv(length, lanes)], 1), held: 0 };
  }
  if (specialised) {
    const runs = length / lanes;
    if (runs >= LONG_ROW) return { run: lanes, teamSize: MAX_THREADS, held: 0 };
    const wanted = Math.max(MIN_TEAM, runs / MAX_HELD, WANTED_THREADS / dim.hint(count));
    const teamSize = Math.min(THREADS, ceilPowerOfTwo(Math.min(runs, wanted)));
    const turns = Math.ceil(runs / teamSize);
    return { run: lanes, teamSize, held: turns <= MAX_HELD ? turns : 0 };
  }
  // The team's size is an argument, so four sources serve every length: with whole runs or none, and held or not.
  const run = lanes === lanesFor(graph, MAX_LANES, false) ? lanes : 1;
  const held = run === MAX_LANES ? MAX_HELD / 2 : MAX_HELD;
  const teamSize = ceilPowerOfTwo(length / run / held);
  return teamSize <= THREADS ? { run, teamSize, held } : { run, teamSize: THREADS, held: 0 };
}

/** One kernel for a row step. Its buffers are the parameters, then the outputs. */
export function rowKernel(graph: Graph, rows: Rows, specialised: boolean): Kernel {
  const { parameters, outputs } = graph;
  const writer = new Writer(specialised, indexTypeFor(extentsOf(graph)));
  const layout = layoutFor(graph, rows, specialised);
  if (layout.teamSize === MAX_THREADS) writer.threads = MAX_THREADS;
  const team = new RowTeam(new Emitter(writer, parameters), rows, layout);
  for (const round of roundsOf(graph)) team.reduce(round);
  team.store(outputs, parameters.length);
  const dtypes = [...parameters, ...outputs].map(({ dtype }) => dtype);
  return writer.finish(dtypes, dim.ceilDiv(dim.mul(rows.count, layout.teamSize), writer.threads));
}
