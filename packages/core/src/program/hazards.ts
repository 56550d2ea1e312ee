import type { Program } from './format.js';

/** The buffers that some work reads and writes. */
export interface Touches {
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
}

/** Says which of a program's steps must keep their order, because one writes memory that the other touches. */
export class Hazards {
  /** Each buffer's range on one line of addresses: the arena, and then the rest. */
  private readonly starts: Float64Array;
  private readonly ends: Float64Array;

  constructor({ buffers, arenaBytes, updates }: Program) {
    const inputs = buffers.filter(({ place }) => place.kind === 'input').length;
    this.starts = Float64Array.from(buffers, ({ place }, id) =>
      place.kind === 'arena' ? place.offset : arenaBytes + id,
    );
    for (const { input, output } of updates) this.starts[inputs + output] = this.starts[input];
    this.ends = this.starts.map((start, id) => start + (buffers[id].place.kind === 'arena' ? buffers[id].capacity : 1));
  }

  between(a: Touches, b: Touches): boolean {
    return this.meet(a.outputs, b.inputs) || this.meet(a.outputs, b.outputs) || this.meet(a.inputs, b.outputs);
  }

  private meet(ids: readonly number[], others: readonly number[]): boolean {
    const { starts, ends } = this;
    for (const a of ids) for (const b of others) if (starts[a] < ends[b] && starts[b] < ends[a]) return true;
    return false;
  }
}

/**
 * For each piece of work, the earlier ones that it must wait for: the last on its own stream, and those on others that it
 * has a hazard with. Whatever these imply is left out.
 */
export function waitsOf(program: Program, pieces: readonly (Touches & { readonly stream: number })[]): number[][] {
  const hazards = new Hazards(program);
  const streams: number[][] = [];
  /** For each piece and stream, the last piece there that is done when this one is. */
  const clocks: number[][] = [];
  return pieces.map((piece, index) => {
    streams[piece.stream] ??= [];
    let waits = streams[piece.stream].slice(-1);
    const clock = [...(clocks[waits[0]] ?? [])];
    streams.forEach((members, stream) => {
      for (let i = members.length - 1; i >= 0 && members[i] > (clock[stream] ?? -1); i--) {
        if (!hazards.between(pieces[members[i]], piece)) continue;
        const implied = clocks[members[i]];
        waits = [...waits.filter((other) => other > (implied[pieces[other].stream] ?? -1)), members[i]];
        for (const [at, last] of implied.entries()) clock[at] = Math.max(clock[at] ?? -1, last ?? -1);
      }
    });
    clock[piece.stream] = index;
    clocks.push(clock);
    streams[piece.stream].push(index);
    return waits;
  });
}
