// Runs a partition in pieces, so that a new shape costs only the compiling of those that it changes, once for each
// structure. For a decoder's next token, that is one layer's attention.

import type { Source } from './lowering.js';
import { changesBetween, type Operands } from './operands.js';
import { PiecePrograms } from './piece-programs.js';
import { type Piece, piecesOf } from './pieces.js';
import { type PiecewiseRun, Relay } from './relay.js';
import { survey } from './survey.js';

/** How many ways of cutting a partition are kept. */
const MOST_CUTS = 8;

/** Pieces are used only if a new shape then needs at most this share of the nodes to be compiled. */
const MOST_SHARE = 0.5;

/** The pieces for runs that differ in certain ways. */
interface Cut {
  readonly changes: ReadonlySet<string>;
  /** Absent if the partition is better compiled whole. */
  readonly relay: Relay | undefined;
  latest: Operands;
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
    return cut?.relay?.run(operands);
  }

  dispose(): void {
    for (const { relay } of this.cuts.splice(0)) relay?.dispose();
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
    const cut = { changes: new Set(changes), relay: this.relayOf(pieces), latest: operands };
    this.cuts.push(cut);
    this.cuts.sort((a, b) => a.changes.size - b.changes.size);
    return cut;
  }

  private relayOf(pieces: readonly Piece[]): Relay | undefined {
    const distinct = new Map(pieces.flatMap((piece) => (piece.structure ? [[piece.structure, piece]] : [])));
    if (pieces.length === 0 || ownNodesOf(distinct.values()) > MOST_SHARE * ownNodesOf(pieces)) return undefined;
    return new Relay(this.source, pieces, ({ structure }) => {
      const known = structure === undefined ? undefined : this.byStructure.get(structure);
      const programs = known ?? new PiecePrograms(this.source, structure !== undefined);
      if (structure) this.byStructure.set(structure, programs);
      return programs;
    });
  }
}
