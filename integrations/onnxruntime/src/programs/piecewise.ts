// Runs a partition in pieces, so that a new shape costs only the compiling of those that it changes, once for each
// structure. For a decoder's next token, that is one layer's attention.

import { type HostArray, sameShape, type TensorType, type Value } from '@sinter/core';
import type { Source } from './lowering.js';
import { PiecePrograms } from './piece-programs.js';
import { type Piece, piecesOf } from './pieces.js';
import type { Operands, Specialisation } from './specialisation.js';
import { survey } from './survey.js';

/** How many ways of cutting a partition are kept. */
const MOST_CUTS = 8;

/** Pieces are used only if a new shape then needs at most this share of the nodes to be compiled. */
const MOST_SHARE = 0.5;

interface Leg {
  readonly piece: Piece;
  readonly programs: PiecePrograms;
  /** What earlier pieces made, and no later one needs. */
  readonly spent: string[];
}

/** The pieces for runs that differ in certain ways. */
interface Cut {
  readonly changes: ReadonlySet<string>;
  /** Empty if the partition is better compiled whole. */
  readonly legs: readonly Leg[];
  latest: Operands;
}

export interface PiecewiseRun {
  readonly results: Value[];
  readonly programs: readonly Specialisation[];
}

/** Names each axis, and each host input, in which two runs differ. */
function changesBetween(a: Operands, b: Operands): string[] {
  const changes: string[] = [];
  a.types.forEach(({ shape }, i) => {
    const [other, elements] = [b.types[i].shape, b.elements[i]];
    if (a.elements[i]?.some((element, at) => element !== elements?.[at])) changes.push(`${i}`);
    if (sameShape(shape, other)) return;
    for (let axis = 0; axis < Math.max(shape.length, other.length); axis++) {
      if (shape[axis] !== other[axis]) changes.push(`${i} ${axis}`);
    }
  });
  return changes;
}

const ownNodesOf = (pieces: Iterable<Piece>): number => [...pieces].reduce((all, { ownNodes }) => all + ownNodes, 0);

export class Piecewise {
  private readonly cuts: Cut[] = [];
  private readonly byStructure = new Map<string, PiecePrograms>();

  constructor(private readonly source: Source) {}

  /** Queues a run and gives held results, unless pieces would save little. `previous` are those of an earlier run. */
  run(operands: Operands, previous: Operands): PiecewiseRun | undefined {
    const cut = this.cutFor(operands, previous);
    if (cut) cut.latest = operands;
    return cut?.legs.length ? this.runLegs(cut.legs, operands) : undefined;
  }

  dispose(): void {
    for (const { legs } of this.cuts.splice(0)) for (const { programs } of legs) programs.dispose();
  }

  /** The cut that expects the fewest changes, of those whose steady pieces have programs for this run or soon will. */
  private cutFor(operands: Operands, previous: Operands): Cut | undefined {
    const changes = changesBetween(previous, operands);
    const expects = (cut: Cut, found: readonly string[]): boolean => found.every((change) => cut.changes.has(change));
    const isClose = (cut: Cut): boolean =>
      cut.changes.size <= changes.length &&
      (expects(cut, changes) || expects(cut, changesBetween(cut.latest, operands)));
    const close = this.cuts.find(isClose);
    if (close || changes.length === 0 || this.cuts.length === MOST_CUTS) {
      return close ?? this.cuts.find((cut) => expects(cut, changesBetween(cut.latest, operands)));
    }
    const pieces = piecesOf(this.source, survey(this.source, previous, operands));
    const cut = { changes: new Set(changes), legs: this.legsOf(pieces), latest: operands };
    this.cuts.push(cut);
    this.cuts.sort((a, b) => a.changes.size - b.changes.size);
    return cut;
  }

  private legsOf(pieces: readonly Piece[]): Leg[] {
    const distinct = new Map(pieces.flatMap((piece) => (piece.structure ? [[piece.structure, piece]] : [])));
    if (ownNodesOf(distinct.values()) > MOST_SHARE * ownNodesOf(pieces)) return [];
    const lastUsers = new Map<string, Leg>();
    const legs = pieces.map((piece) => {
      const { structure, inputs, outputs } = piece;
      const known = structure === undefined ? undefined : this.byStructure.get(structure);
      const programs = known ?? new PiecePrograms(this.source, structure !== undefined);
      if (structure) this.byStructure.set(structure, programs);
      const leg: Leg = { piece, programs, spent: [] };
      for (const { name, use } of inputs) if (use !== 'shape' && lastUsers.has(name)) lastUsers.set(name, leg);
      for (const name of outputs) lastUsers.set(name, leg);
      return leg;
    });
    for (const name of this.source.outputs) lastUsers.delete(name);
    for (const [name, leg] of lastUsers) leg.spent.push(name);
    return legs;
  }

  private runLegs(legs: readonly Leg[], given: Operands): PiecewiseRun {
    const { source } = this;
    const { runtime, constants } = source;
    const tensors = new Map<string, TensorType>(source.inputs.map((name, i) => [name, given.types[i]]));
    const held = new Set<string>();
    const elementsOf = (name: string): HostArray => {
      const value = tensors.get(name) as Value;
      if (held.has(name)) return runtime.peek(value) ?? runtime.read(value);
      return given.elements[source.inputs.indexOf(name)] as HostArray;
    };
    const runLeg = ({ piece, programs, spent }: Leg): Specialisation => {
      const operands = {
        types: piece.inputs.map(({ name }) => tensors.get(name) ?? (constants.get(name) as Value)),
        elements: piece.inputs.map(({ name, use }) => (use === 'elements' ? elementsOf(name) : undefined)),
      };
      const program = programs.obtain(piece, operands);
      program.run(operands).forEach((value, i) => {
        tensors.set(piece.outputs[i], value);
        held.add(piece.outputs[i]);
      });
      for (const [i, type] of program.measures.entries()) tensors.set(piece.measured[i], type);
      for (const name of spent) if (held.delete(name)) runtime.release(tensors.get(name) as Value);
      return program;
    };
    try {
      const programs = legs.map(runLeg);
      return { results: source.outputs.map((name) => tensors.get(name) as Value), programs };
    } catch (error) {
      for (const name of held) runtime.release(tensors.get(name) as Value);
      throw error;
    }
  }
}
