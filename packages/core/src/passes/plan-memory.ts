import { alignUp } from '../program/format.js';

/** A block that is needed from step `first` to step `last`, both included. */
export interface Lifetime {
  readonly bytes: number;
  readonly first: number;
  readonly last: number;
}

/** The arena's free ranges, in order. They stay few even when a training step has thousands of blocks alive. */
class Gaps {
  private readonly gaps = [{ start: 0, end: Infinity }];

  take(size: number): number {
    const index = this.gaps.findIndex(({ start, end }) => end - start >= size);
    const gap = this.gaps[index];
    gap.start += size;
    if (gap.start === gap.end) this.gaps.splice(index, 1);
    return gap.start - size;
  }

  giveBack(start: number, end: number): void {
    const index = this.gaps.findIndex((gap) => gap.start >= end);
    const [before, after] = [this.gaps[index - 1], this.gaps[index]];
    const [joinsBefore, joinsAfter] = [before?.end === start, after.start === end];
    const joined = { start: joinsBefore ? before.start : start, end: joinsAfter ? after.end : end };
    this.gaps.splice(index - Number(joinsBefore), Number(joinsBefore) + Number(joinsAfter), joined);
  }
}

/** Gives each block the lowest arena offset at which it overlaps no block that is alive. `blocks` rise in `first`. */
export function planMemory(blocks: readonly Lifetime[]): { offsets: number[]; arenaBytes: number } {
  const gaps = new Gaps();
  const byDeath = [...blocks.keys()].sort((a, b) => blocks[a].last - blocks[b].last);
  const offsets: number[] = [];
  let [arenaBytes, deaths] = [0, 0];
  for (const { bytes, first } of blocks) {
    while (blocks[byDeath[deaths]].last < first) {
      const dead = byDeath[deaths++];
      gaps.giveBack(offsets[dead], offsets[dead] + alignUp(blocks[dead].bytes));
    }
    const start = gaps.take(alignUp(bytes));
    offsets.push(start);
    arenaBytes = Math.max(arenaBytes, start + alignUp(bytes));
  }
  return { offsets, arenaBytes };
}
