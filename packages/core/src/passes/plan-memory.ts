import { alignUp } from '../alignment.js';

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

export interface Layout {
  readonly offsets: number[];
  readonly arenaBytes: number;
}

/** A second layout takes time in the square of the number of blocks, so it is tried only where it may pay. */
const MIN_RETRIED_BYTES = 32 << 20;
const MAX_RETRIED_BLOCKS = 3000;

export interface Range {
  readonly start: number;
  readonly end: number;
}

/** The lowest offset at which `bytes` overlap none of `taken`. */
export function lowestGap(taken: readonly Range[], bytes: number): number {
  let offset = 0;
  for (const { start, end } of taken.toSorted((a, b) => a.start - b.start)) {
    if (start - offset >= bytes) break;
    offset = Math.max(offset, end);
  }
  return offset;
}

/** A large block that comes late would otherwise find the arena in pieces. */
function largestFirst(blocks: readonly Lifetime[]): Layout {
  const placed: (Range & Omit<Lifetime, 'bytes'>)[] = [];
  const offsets = new Array<number>(blocks.length);
  for (const index of [...blocks.keys()].sort((a, b) => blocks[b].bytes - blocks[a].bytes)) {
    const { bytes, first, last } = blocks[index];
    const alive = placed.filter((other) => other.first <= last && first <= other.last);
    offsets[index] = lowestGap(alive, alignUp(bytes));
    placed.push({ start: offsets[index], end: offsets[index] + alignUp(bytes), first, last });
  }
  return { offsets, arenaBytes: placed.reduce((most, { end }) => Math.max(most, end), 0) };
}

/** Gives each block an arena offset at which it overlaps no block that is alive. `blocks` rise in `first`. */
export function planMemory(blocks: readonly Lifetime[]): Layout {
  const plain = earliestFirst(blocks);
  if (plain.arenaBytes < MIN_RETRIED_BYTES || blocks.length > MAX_RETRIED_BLOCKS) return plain;
  const packed = largestFirst(blocks);
  return packed.arenaBytes < 0.98 * plain.arenaBytes ? packed : plain;
}

function earliestFirst(blocks: readonly Lifetime[]): Layout {
  return new ArenaPlanner(blocks).place((index) => blocks[index].bytes);
}

/** Places blocks in the order of their births, quickly enough to do so for each run of a general program. */
export class ArenaPlanner {
  private readonly byDeath: readonly number[];

  /** `lives` rise in `first`. */
  constructor(private readonly lives: readonly Omit<Lifetime, 'bytes'>[]) {
    this.byDeath = [...lives.keys()].sort((a, b) => lives[a].last - lives[b].last);
  }

  place(bytesOf: (block: number) => number): Layout {
    const { lives, byDeath } = this;
    const gaps = new Gaps();
    const [offsets, ends]: number[][] = [[], []];
    let [arenaBytes, deaths] = [0, 0];
    for (let block = 0; block < lives.length; block++) {
      while (lives[byDeath[deaths]].last < lives[block].first) {
        const dead = byDeath[deaths++];
        gaps.giveBack(offsets[dead], ends[dead]);
      }
      const bytes = alignUp(bytesOf(block));
      const start = gaps.take(bytes);
      offsets.push(start);
      ends.push(start + bytes);
      arenaBytes = Math.max(arenaBytes, start + bytes);
    }
    return { offsets, arenaBytes };
  }
}
