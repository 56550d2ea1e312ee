import { Lru } from '@sinter/core';
import { Series } from '@sinter/runtime';
import type { Source } from './lowering.js';
import { areAlike, type Operands, signatureOf, successorOf } from './operands.js';
import type { Piece } from './pieces.js';
import { Specialisation } from './specialisation.js';

/** How many programs are kept for a steady piece, and for a structure. A decoder's take 15 to 50 KB for each length. */
export const KEPT = { steady: 8, varying: 1024 };

/** Lengths are traced in a burst of about this long, since each costs less after another than between runs. */
const BURST_MILLISECONDS = 4;

/** The programs of one steady piece, or of all the pieces that have one structure. */
export class PiecePrograms {
  private readonly programs: Lru<string, Specialisation>;
  private readonly series: Series | undefined;
  private latest: { readonly signature: string; readonly operands: Operands } | undefined;
  private ahead: NodeJS.Immediate | undefined;

  constructor(
    private readonly source: Source,
    varies: boolean,
  ) {
    this.programs = new Lru(varies ? KEPT.varying : KEPT.steady, (program) => program.dispose());
    this.series = varies ? new Series(source.runtime.device) : undefined;
  }

  obtain(piece: Piece, operands: Operands): Specialisation {
    const { latest, series } = this;
    const known = latest && areAlike(latest.operands, operands) && this.programs.get(latest.signature);
    if (known) return known;
    const signature = signatureOf(operands);
    const program = this.programs.obtain(signature, () => new Specialisation(this.source, piece, operands, series));
    this.latest = { signature, operands };
    if (!series) return program;
    // The next tokens' lengths are traced while the device finishes this one.
    clearImmediate(this.ahead);
    if (latest && series.isInRange) this.ahead = setImmediate(() => this.prepare(piece, latest.operands, operands));
    return program;
  }

  dispose(): void {
    clearImmediate(this.ahead);
    this.programs.clear();
    this.series?.dispose();
  }

  private prepare(piece: Piece, earlier: Operands, later: Operands): void {
    const { programs, series } = this;
    const deadline = performance.now() + BURST_MILLISECONDS;
    try {
      for (
        let [last, next] = [later, successorOf(earlier, later)];
        next;
        [last, next] = [next, successorOf(last, next)]
      ) {
        const signature = signatureOf(next);
        if (programs.has(signature)) return;
        programs.set(signature, new Specialisation(this.source, piece, next, series));
        if (!series?.isInRange || performance.now() > deadline) return;
      }
    } catch {
      // It was only a guess. A run that has these shapes meets the error again, and reports it.
    }
  }
}
