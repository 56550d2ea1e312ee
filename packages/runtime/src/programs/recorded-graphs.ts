// Programs for the graphs that users' code records, lazily or under `compile`, which have plain numbers for sizes.

import { hash } from 'node:crypto';
import {
  bytesOf,
  type Coroutine,
  describeStep,
  type FlatGraph,
  generalise,
  inflate,
  keyOf,
  Lru,
  outlineOf,
  type Pattern,
  type Policy,
  type Update,
} from '@sinter/core';
import type { Storage } from '../storage/storage.js';
import { type Call, GraphPrograms, type TracedGraph } from './graph-programs.js';
import type { Plan, PlanContext, RunOptions } from './plan.js';

const MAX_STRUCTURES = 256;

/** One recorded graph, and the programs of all that have its structure. */
export class RecordedGraph implements Call<TracedGraph> {
  readonly key: string;
  readonly numbers: Float64Array;
  private readonly messages: readonly string[];
  /** Tells its programs from those of other graphs. */
  private readonly structure: string;

  constructor(
    private readonly family: GraphFamily,
    readonly graph: FlatGraph,
    readonly policy: Policy,
    readonly updates: readonly Update[] = [],
  ) {
    const outline = outlineOf(graph);
    this.numbers = outline.numbers;
    this.messages = outline.messages;
    this.key = hash('sha256', bytesOf(outline.numbers));
    this.structure = hash(
      'sha256',
      outline.structure + keyOf(policy) + updates.map(({ input, output }) => [input, output]),
    );
  }

  *trace(pattern?: Pattern): Coroutine<TracedGraph> {
    const { graph, updates } = this;
    return pattern ? { ...(yield* generalise(graph, pattern)), updates } : { graph: inflate(graph), updates };
  }

  /** Whether a general program has served these numbers, and only once of late. */
  get isPassing(): boolean {
    return this.family.programsOf(this.structure, this).recentRunsOf(this) === 1;
  }

  /** The plan that would run now, which is compiled first if there is none. */
  plan(exactOnly = false): Plan {
    return this.family.programsOf(this.structure, this).obtain(this, exactOnly).plan;
  }

  run(inputs: readonly Storage[], isDonated?: RunOptions['isDonated']): Storage[] {
    const programs = this.family.programsOf(this.structure, this);
    return programs.withProgram(this, (served) =>
      programs.run(this, served, inputs, { isDonated, messages: this.messages }),
    );
  }
}

/** Graphs that may share programs: those of one compiled function, or all of a runtime's lazy work. */
export class GraphFamily {
  private readonly structures = new Lru<string, GraphPrograms<TracedGraph>>(MAX_STRUCTURES, (each) => each.dispose());

  /** `label` says what its graphs are, in a warning. */
  constructor(
    private readonly context: PlanContext,
    private readonly label: string,
  ) {}

  programsOf(structure: string, { graph, policy }: RecordedGraph): GraphPrograms<TracedGraph> {
    const known = this.structures.get(structure);
    if (known) return known;
    const label = `${this.label} (${describeStep(graph).ops.split('+').slice(0, 8).join(', ')})`;
    return this.structures.set(structure, new GraphPrograms(this.context, policy, label));
  }

  dispose(): void {
    this.structures.clear();
  }
}
