import { alignUp, lowestGap, type Program, type ProgramBuffer, type Touches, waitsOf } from '@sinter/core';
import type { Launch } from '../launches.js';

/** A step, or a batch of them. The slots of its launches are the program's buffers, then one for each step's scratch. */
export interface Piece extends Touches {
  readonly step: number;
  readonly stream: number;
  readonly launches: readonly Launch[];
  readonly scratch: number;
}

export interface Schedule {
  readonly launches: readonly Launch[];
  /** Where each step's scratch starts, from the start of the arena. */
  readonly scratch: readonly number[];
  /** The arena and the scratch beyond it. */
  readonly bytes: number;
  /** The inputs and outputs that a library's call touches, by buffer. */
  readonly pinned: readonly number[];
}

/** Scratch of this size looks for a place in the arena that is idle for this many pieces on either side. */
const MIN_LODGED = 4 << 20;
const BERTH = 8;

/** For each piece, the idle part of the arena that serves as its scratch, if there is one. */
function lodgingsOf({ buffers, arenaBytes }: Program, pieces: readonly Piece[]): (ProgramBuffer | undefined)[] {
  if (pieces.every(({ scratch }) => scratch < MIN_LODGED)) return [];
  const lives = new Map<number, { start: number; end: number; first: number; last: number }>();
  for (const [index, { inputs, outputs }] of pieces.entries()) {
    for (const id of [...inputs, ...outputs]) {
      const { place, capacity } = buffers[id];
      if (place.kind !== 'arena') continue;
      const first = lives.get(id)?.first ?? index;
      lives.set(id, { start: place.offset, end: place.offset + alignUp(capacity), first, last: index });
    }
  }
  return pieces.map(({ scratch: bytes }, index) => {
    if (bytes < MIN_LODGED) return undefined;
    const near = [...lives.values()].filter(({ first, last }) => first <= index + BERTH && last >= index - BERTH);
    const offset = lowestGap(near, bytes);
    return offset + bytes <= arenaBytes ? { bytes, capacity: bytes, place: { kind: 'arena', offset } } : undefined;
  });
}

/** Lists the launches, each with those that it must wait for in a CUDA graph. */
export function scheduleOf(program: Program, pieces: readonly Piece[]): Schedule {
  const { buffers } = program;
  const lodgings = lodgingsOf(program, pieces);
  const all = [...buffers];
  const touches = pieces.map((piece, i) => {
    const lodging = lodgings[i];
    return lodging ? { ...piece, outputs: [...piece.outputs, all.push(lodging) - 1] } : piece;
  });
  const waits = waitsOf({ ...program, buffers: all }, touches);
  const launches: Launch[] = [];
  const lasts: number[] = [];
  const needs: number[] = [];
  for (const [index, piece] of pieces.entries()) {
    let after = waits[index].map((earlier) => lasts[earlier]);
    for (const launch of piece.launches) after = [launches.push({ ...launch, after }) - 1];
    lasts.push(launches.length - 1);
    if (!lodgings[index]) needs[piece.stream] = Math.max(needs[piece.stream] ?? 0, alignUp(piece.scratch));
  }
  let bytes = program.arenaBytes;
  const byStream = Array.from(needs, (need = 0) => {
    bytes += need;
    return bytes - need;
  });
  const scratch = new Array<number>(program.steps.length).fill(0);
  for (const [i, { step, stream }] of pieces.entries()) {
    const place = lodgings[i]?.place;
    scratch[step] = place?.kind === 'arena' ? place.offset : byStream[stream];
  }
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
  for (let id = 0; id < buffers.length; id++) {
    const { place } = buffers[id];
    if (place.kind === 'arena') addresses[id] = arena + place.offset;
  }
  for (let step = 0; step < scratch.length; step++) addresses[buffers.length + step] = arena + scratch[step];
}

/** A schedule's launches, with all of `first` done before them and all of `last` after them. */
export function between(first: readonly Launch[], { launches }: Schedule, last: readonly Launch[]): Launch[] {
  const positions = (count: number, from: number): number[] => Array.from({ length: count }, (_, i) => from + i);
  const middle = launches.map(({ after = [], grid, ...launch }) => ({
    ...launch,
    // A kernel with programmatic dependent launch may read the program's inputs at once, and `first` may write those.
    grid: grid && after.length === 0 && first.length > 0 ? { ...grid, programmatic: false } : grid,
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
