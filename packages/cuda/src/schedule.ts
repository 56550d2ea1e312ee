import { alignUp, type Program, type Touches, waitsOf } from '@sinter/core';
import type { Launch } from '@sinter/native';

/** A step, or a batch of them. The slots of its launches are the program's buffers, then one for each lane's scratch. */
export interface Piece extends Touches {
  readonly lane: number;
  readonly launches: readonly Launch[];
  readonly scratch: number;
}

export interface Schedule {
  readonly launches: readonly Launch[];
  /** Where each lane's scratch starts, after the arena. */
  readonly scratch: readonly number[];
  /** The arena and the scratch. */
  readonly bytes: number;
  /** The inputs and outputs that a library's call touches, by buffer. */
  readonly pinned: readonly number[];
}

/** Lists the launches, each with those that it must wait for in a CUDA graph. */
export function scheduleOf(program: Program, pieces: readonly Piece[]): Schedule {
  const { buffers } = program;
  const waits = waitsOf(program, pieces);
  const launches: Launch[] = [];
  const lasts: number[] = [];
  const needs: number[] = [];
  for (const [index, piece] of pieces.entries()) {
    let after = waits[index].map((earlier) => lasts[earlier]);
    for (const launch of piece.launches) after = [launches.push({ ...launch, after }) - 1];
    lasts.push(launches.length - 1);
    needs[piece.lane] = Math.max(needs[piece.lane] ?? 0, alignUp(piece.scratch));
  }
  let bytes = program.arenaBytes;
  const scratch = Array.from(needs, (need = 0) => {
    bytes += need;
    return bytes - need;
  });
  const touched = new Set(launches.flatMap(({ grid, slots }) => (grid ? [] : slots)));
  const pinned = [...touched].filter((id) => id < buffers.length && buffers[id].place.kind !== 'arena');
  return { launches, scratch, bytes, pinned };
}

/** Sets the addresses of the buffers that lie in the arena, and of the scratch. */
export function placeInArena(
  { buffers }: Program,
  { scratch }: Schedule,
  arena: number,
  addresses: Float64Array,
): void {
  for (const [id, { place }] of buffers.entries()) if (place.kind === 'arena') addresses[id] = arena + place.offset;
  for (const [lane, offset] of scratch.entries()) addresses[buffers.length + lane] = arena + offset;
}

/** A schedule's launches, with all of `first` done before them and all of `last` after them. */
export function between(first: readonly Launch[], { launches }: Schedule, last: readonly Launch[]): Launch[] {
  const positions = (count: number, from: number): number[] => Array.from({ length: count }, (_, i) => from + i);
  const middle = launches.map(({ after = [], ...launch }) => ({
    ...launch,
    after: after.length > 0 ? after.map((earlier) => first.length + earlier) : positions(first.length, 0),
  }));
  const awaited = new Set(middle.flatMap(({ after }) => after));
  const ends = positions(middle.length, first.length).filter((position) => !awaited.has(position));
  return [
    ...first.map((launch) => ({ ...launch, after: [] })),
    ...middle,
    ...last.map((launch) => ({ ...launch, after: ends })),
  ];
}
