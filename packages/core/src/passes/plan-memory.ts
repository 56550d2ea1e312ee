import { alignUp } from '../program/format.js';

/** A block that is needed from step `first` to step `last`, both included. */
export interface Lifetime {
  readonly bytes: number;
  readonly first: number;
  readonly last: number;
}

/** Gives each block the lowest arena offset at which it overlaps no block that is alive. `blocks` rise in `first`. */
export function planMemory(blocks: readonly Lifetime[]): { offsets: number[]; arenaBytes: number } {
  let alive: { start: number; end: number; last: number }[] = [];
  let arenaBytes = 0;
  const offsets = blocks.map(({ bytes, first, last }) => {
    const size = alignUp(bytes);
    alive = alive.filter((block) => block.last >= first);
    let [start, next] = [0, 0];
    while (next < alive.length && alive[next].start - start < size) start = alive[next++].end;
    alive.splice(next, 0, { start, end: start + size, last });
    arenaBytes = Math.max(arenaBytes, start + size);
    return start;
  });
  return { offsets, arenaBytes };
}
