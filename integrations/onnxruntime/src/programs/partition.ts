// One fused group of nodes, and the programs made from it.

import { type HostArray, Lru, type StepReport, type Value } from '@sinter/core';
import type { OrtGraph } from '@sinter/native';
import { dtypeOf } from '../element-types.js';
import type { Constants } from './constants.js';
import { hostValuesOf, type Source, type Target } from './lowering.js';
import { areAlike, type Operands, signatureOf } from './operands.js';
import { Piecewise } from './piecewise.js';
import { type Fragment, Specialisation } from './specialisation.js';
import { turnedNamesIn, turningBack } from './turned-constants.js';

/** How many sets of input shapes a partition keeps whole programs for. */
const MOST_PROGRAMS = 32;
/** Its first sets of shapes are compiled whole, since many sessions meet no others. Later ones run in pieces. */
const FIRST_WHOLE = 2;
/** Shapes get a whole program at this run, if they have stayed among the recent ones, as the program will have to. */
const PROMOTED_AT = 16;

export class Partition {
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  /** For each input, whether its elements decide the program, as those of Reshape's shape do. */
  readonly isHostInput: readonly boolean[];

  private readonly source: Source;
  private readonly whole: Fragment;
  private readonly programs = new Lru<string, Specialisation>(MOST_PROGRAMS, (program) => program.dispose());
  private readonly runsInPieces = new Lru<string, number>(MOST_PROGRAMS);
  private readonly piecewise: Piecewise;
  private latest: readonly Specialisation[] = [];
  /** The latest run's operands, and the last ones before them that were different. */
  private current: { readonly signature: string; readonly operands: Operands } | undefined;
  private previous: Operands | undefined;

  constructor(target: Target, graph: OrtGraph, shared: Constants) {
    const { inputs, outputs, values } = graph;
    const turned = turnedNamesIn(graph, target.settings.precision);
    const nodes = [...[...turned].map(turningBack), ...graph.nodes];
    const readOnHost = hostValuesOf(nodes);
    const constants = new Map<string, Value>();
    const dtypes = new Map(values.map(({ name, type }) => [name, dtypeOf(type)]));
    for (const { name, constant } of values) {
      const kept = turned.get(name) ?? name;
      if (constant) constants.set(kept, shared.valueOf(kept, constant, turned.has(name)));
      dtypes.set(kept, dtypes.get(name));
    }
    this.inputs = inputs;
    this.outputs = outputs;
    this.isHostInput = inputs.map((name) => readOnHost.has(name));
    this.source = { ...target, nodes, inputs, outputs, dtypes, constants, readOnHost };
    const uses = inputs.map((name) => ({ name, use: readOnHost.has(name) ? 'elements' : 'input' }) as const);
    this.whole = { nodes, inputs: uses, outputs, measured: [] };
    this.piecewise = new Piecewise(this.source);
  }

  /**
   * Queues a run, and gives held results. `elements` has those of each host input, in its place. With `tune`, the
   * program is whole, and is first made as fast as it can be.
   */
  run(inputs: readonly Value[], elements: readonly (HostArray | undefined)[], tune: boolean): Value[] {
    const operands = { types: inputs, elements };
    const { current } = this;
    const signature = current && areAlike(current.operands, operands) ? current.signature : signatureOf(operands);
    const previous = signature === current?.signature ? this.previous : current?.operands;
    const inPieces = previous && !tune && this.isPassing(signature) && this.piecewise.run(operands, previous);
    if (inPieces) this.latest = inPieces.programs;
    const results = inPieces ? inPieces.results : this.runWhole(signature, operands, tune);
    this.current = { signature, operands };
    this.previous = previous;
    return results;
  }

  /** The steps of the programs that ran last. */
  explain(): StepReport[] {
    return this.latest.flatMap((program) => program.explain());
  }

  dispose(): void {
    this.latest = [];
    this.programs.clear();
    this.piecewise.dispose();
  }

  /** Counts a run, and says whether its shapes have yet to earn a whole program. */
  private isPassing(signature: string): boolean {
    // Pieces may round differently from the whole, so equal runs would not always give equal bits.
    if (this.source.settings.deterministic) return false;
    if (this.programs.size < FIRST_WHOLE || this.programs.get(signature)) return false;
    return this.runsInPieces.set(signature, (this.runsInPieces.get(signature) ?? 0) + 1) < PROMOTED_AT;
  }

  private runWhole(signature: string, operands: Operands, tune: boolean): Value[] {
    const program = this.programs.obtain(signature, () => new Specialisation(this.source, this.whole, operands));
    this.runsInPieces.delete(signature);
    this.latest = [program];
    if (tune) program.warmup();
    return program.run(operands);
  }
}
