// Spares the compiling of graphs whose lengths keep growing by equal steps. Each is still traced, so only a graph that
// is exactly on the way between two compiled ones is served by their code.

import {
  type Compilation,
  compileGraph,
  complete,
  type Device,
  type Executable,
  type ExecutableRange,
  type FlatGraph,
  graphAt,
  inflate,
  isOutOfMemory,
  isProduct,
  type Policy,
  type Precision,
  placeOf,
  SinterError,
  sameData,
  stepsAbove,
} from '@sinter/core';

/** How many steps ahead a range covers. A longer one is more likely to cross a size at which the code changes. */
const WIDE_STEPS = 512;
const NARROW_STEPS = 128;
const LEAST_STEPS = 16;
/** A wide range also reaches back to this length. Shorter ones, and their neighbours, often equal another size by chance. */
const LEAST_LENGTH = 21;
/** Every place runs in the last one's arena, which may exceed twice the first one's by this much. */
const MOST_SPARE_BYTES = 16 << 20;
const MOST_RANGES = 4;
/** Each failure to make a range doubles the wait for the next try, up to this many graphs. */
const MOST_WAIT = 256;

export interface Loaded {
  readonly compilation: Compilation;
  readonly executable: Executable;
}

interface Range {
  readonly first: FlatGraph;
  readonly second: FlatGraph;
  readonly last: number;
  /** That of the last place, whose buffers are the largest. */
  readonly compilation: Compilation;
  readonly code: ExecutableRange;
  users: number;
}

function release(range: Range): void {
  if (--range.users === 0) range.code.dispose();
}

/** Whether three compilations have the same steps over the same buffers, with lengths that are in progression. */
function areAlike(compilations: readonly Compilation[], last: number): boolean {
  const outlines = compilations.map(({ main: { inputs, program } }) => [
    inputs,
    program.buffers.map(({ place }) => (place.kind === 'arena' ? undefined : place)),
    program.steps.map((step) => [step.inputs, step.outputs]),
  ]);
  if (compilations.some(({ prepare }, i) => prepare || !sameData(outlines[i], outlines[0]))) return false;
  const [first, second, end] = compilations.map(({ main }) => main.program.steps);
  return first.every(({ body }, i) => sameData(graphAt(body, second[i].body, last), end[i].body));
}

/** The graphs of one piece of work, as they come with one policy. Their programs are neither captured nor tuned. */
export class Series {
  /** Whether the latest graph was served by a range. */
  isInRange = false;
  private readonly ranges: Range[] = [];
  private recent: FlatGraph[] = [];
  private failures = 0;
  private wait = 0;

  constructor(private readonly device: Device) {}

  /** A program for `graph` that took no compiling of its own, if there can be one. */
  load(graph: FlatGraph, policy: Precision | Partial<Policy>): Loaded | undefined {
    this.isInRange = false;
    const earlier = this.recent;
    this.recent = [...earlier.slice(-1), graph];
    const compile = (flat: FlatGraph): Compilation => compileGraph(inflate(flat), policy, this.device.fused);
    let next: FlatGraph | undefined;
    for (const range of this.ranges) {
      const place = placeOf(graph, range.first, range.second);
      if (place === undefined) continue;
      if (place >= 0 && place <= range.last) return this.lend(range, place, () => compile(graph));
      next ??= graphAt(range.first, range.second, place + 1);
    }
    if (!this.device.loadRange || this.wait-- > 0) return undefined;
    if (earlier.length === 2 && placeOf(graph, earlier[0], earlier[1]) === 2) next ??= graphAt(earlier[1], graph, 2);
    if (!next) return undefined;
    const spans = [[0, Math.max(LEAST_STEPS, Math.floor(NARROW_STEPS / 2 ** this.failures))]];
    if (this.failures === 0) spans.unshift([stepsAbove(LEAST_LENGTH, graph, next), WIDE_STEPS]);
    for (const [back, ahead] of spans) {
      const graphs = [-back, 1 - back, ahead].map((place) => graphAt(graph, next, place));
      const range = graphs.every((each) => each !== undefined) && this.rangeOver(graphs, back + ahead, compile);
      if (!range) continue;
      this.failures = 0;
      if (this.ranges.unshift(range) > MOST_RANGES) release(this.ranges.pop() as Range);
      return this.lend(range, back, () => compile(graph));
    }
    this.wait = Math.min(2 ** ++this.failures - 1, MOST_WAIT);
    return undefined;
  }

  /** Programs that it has given stay usable. */
  dispose(): void {
    this.ranges.splice(0).forEach(release);
  }

  /** `graphs` are those at the places 0, 1 and `last`. */
  private rangeOver(graphs: readonly FlatGraph[], last: number, compile: (flat: FlatGraph) => Compilation) {
    const [first, second, end] = graphs;
    try {
      const shortest = compile(first);
      // A library's plan is for one shape.
      if (shortest.main.program.steps.some(({ body }) => body.nodes.some(({ op }) => isProduct(op)))) return undefined;
      const compilations = [shortest, compile(second), compile(end)];
      const programs = compilations.map(({ main }) => main.program);
      const isSmall = programs[2].arenaBytes <= 2 * programs[0].arenaBytes + MOST_SPARE_BYTES;
      const code = isSmall && areAlike(compilations, last) ? this.device.loadRange?.(programs, last) : undefined;
      return code && { first, second, last, compilation: compilations[2], code, users: 1 };
    } catch (error) {
      // These graphs are only guesses, which may be invalid or too large.
      if (isOutOfMemory(error) || (error instanceof SinterError && error.code === 'INVALID_ARGUMENT')) return undefined;
      throw error;
    }
  }

  private lend(range: Range, place: number, compile: () => Compilation): Loaded {
    let own: Executable | undefined;
    const exact = (): Executable => {
      own ??= complete(this.device.load(compile().main.program));
      return own;
    };
    range.users++;
    this.isInRange = true;
    const executable: Executable = {
      run: (inputs, outputs) => range.code.run(place, inputs, outputs),
      profile: (inputs, outputs) => exact().profile(inputs, outputs),
      describe: () => exact().describe(),
      *optimise() {},
      dispose() {
        own?.dispose();
        release(range);
      },
    };
    return { compilation: range.compilation, executable };
  }
}
