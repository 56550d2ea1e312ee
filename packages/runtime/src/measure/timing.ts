/** In milliseconds. */
export interface Timing {
  readonly median: number;
  readonly fastest: number;
  readonly slowest: number;
  /** Half of the runs lie between these. */
  readonly quartiles: readonly [number, number];
  readonly runs: number;
}

export interface Repeats {
  /** Runs that are not counted. */
  readonly warm: number;
  readonly least: number;
  readonly most: number;
  /** After `least` runs, no more are started once they have taken this many milliseconds. */
  readonly budget: number;
}

export function timingOf(times: readonly number[]): Timing {
  const sorted = times.toSorted((a, b) => a - b);
  function at(share: number): number {
    const place = share * (sorted.length - 1);
    const below = sorted[Math.floor(place)];
    return below + (place % 1) * (sorted[Math.ceil(place)] - below);
  }
  return { median: at(0.5), fastest: at(0), slowest: at(1), quartiles: [at(0.25), at(0.75)], runs: sorted.length };
}

/** `run` gets a count that rises by one each time, and gives its own milliseconds. */
export async function repeat(
  run: (turn: number) => Promise<number>,
  { warm, least, most, budget }: Repeats,
): Promise<Timing> {
  let turn = 0;
  while (turn < warm) await run(turn++);
  const times: number[] = [];
  for (let elapsed = 0; times.length < least || (times.length < most && elapsed < budget); ) {
    times.push(await run(turn++));
    elapsed += times[times.length - 1];
  }
  return timingOf(times);
}
