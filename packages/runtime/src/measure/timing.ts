/** In milliseconds. */
export interface Timing {
  readonly median: number;
  readonly fastest: number;
  readonly slowest: number;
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
  const middle = (sorted.length - 1) / 2;
  const median = (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
  return { median, fastest: sorted[0], slowest: sorted[sorted.length - 1], runs: sorted.length };
}

/** `run` gets a count that rises by one each time, and gives its own milliseconds. */
export async function repeat(
  run: (turn: number) => Promise<number>,
  { warm, least, most, budget }: Repeats,
): Promise<Timing> {
  let turn = 0;
  while (turn < warm) await run(turn++);
  const times: number[] = [];
  for (let spent = 0; times.length < least || (times.length < most && spent < budget); ) {
    times.push(await run(turn++));
    spent += times[times.length - 1];
  }
  return timingOf(times);
}
