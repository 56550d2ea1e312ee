// Programs for the graphs that users' code records, lazily or under `compile`, which have plain numbers for sizes.

import { hash } from 'node:crypto';
import {
  bytesOf,
  type Coroutine,
  describeStep,
  type FlatGraph,
  flattenListing,
  generalise,
  inflate,
  keyOf,
  type Listing,
  Lru,
  type Outline,
  outlineOf,
  type Pattern,
  type Policy,
  type Update,
  withOutline,
} from '@sinter/core';
import type { Storage } from '../storage/storage.js';
import { type Call, GraphPrograms, type TracedGraph } from './graph-programs.js';
import type { Plan, PlanContext, RunOptions } from './plan.js';

const MAX_STRUCTURES = 256;

/**
 * One recorded graph, and the programs of all that have its structure. It keeps only its numbers, since most graphs are
 * never compiled, and keeping their nodes would slow every garbage collection.
 */
export class RecordedGraph implements Call<TracedGraph> {
  readonly key: string;
  readonly numbers: Float64Array;
  private readonly outline: Outline;
  /** Some graph with its structure. */
  private readonly template: FlatGraph;
  /** Tells its programs from those of other graphs. */
  private readonly structure: string;

  constructor(
    private readonly family: GraphFamily,
    listing: Listing,
    readonly policy: Policy,
    readonly updates: readonly Update[] = [],
  ) {
    const outline = outlineOf(listing);
    this.numbers = outline.numbers;
    this.outline = outline;
    this.key = hash('sha256', bytesOf(outline.numbers));
    this.structure = hash(
      'sha256',
      outline.structure + keyOf(policy) + updates.map(({ input, output }) => [input, output]),
    );
    this.template = family.obtain(this.structure, policy, () => flattenListing(listing)).template;
  }

  *trace(pattern?: Pattern): Coroutine<TracedGraph> {
    const { updates } = this;
    const graph = withOutline(this.template, this.outline);
    return pattern ? { ...(yield* generalise(graph, pattern)), updates } : { graph: inflate(graph), updates };
  }

  /** Whether a general program has served these numbers, and only once of late. */
  get isPassing(): boolean {
    return this.programs.recentRunsOf(this) === 1;
  }

  /** The plan that would run now, which is compiled first if there is none. */
  plan(exactOnly = false): Plan {
    return this.programs.obtain(this, exactOnly).plan;
  }

  run(inputs: readonly Storage[], isDonated?: RunOptions['isDonated']): Storage[] {
    const { programs } = this;
    return programs.withProgram(this, (served) =>
      programs.run(this, served, inputs, { isDonated, messages: this.outline.messages }),
    );
  }

  private get programs(): GraphPrograms<TracedGraph> {
    return this.family.obtain(this.structure, this.policy, () => this.template).programs;
  }
}

/** What the graphs of one structure share. */
interface Structure {
  readonly template: FlatGraph;
  readonly programs: GraphPrograms<TracedGraph>;
}

/** Graphs that may share programs: those of one compiled function, or all of a runtime's lazy work. */
export class GraphFamily {
  private readonly structures = new Lru<string, Structure>(MAX_STRUCTURES, ({ programs }) => programs.dispose());

  /** `label` says what its graphs are, in a warning. */
  constructor(
    private readonly context: PlanContext,
    private readonly label: string,
  ) {}

  obtain(structure: string, policy: Policy, example: () => FlatGraph): Structure {
    const known = this.structures.get(structure);
    if (known) return known;
    const template = example();
    const label = `${this.label} (${describeStep(template).ops.split('+').slice(0, 8).join(', ')})`;
    return this.structures.set(structure, { template, programs: new GraphPrograms(this.context, policy, label) });
  }

  dispose(): void {
    this.structures.clear();
  }
}
