import type { Driver } from './driver.js';
import type { Plateau } from './job.js';

/** The first requests may wait for the compiler. */
export const EXEMPT_REQUESTS = 3;

/** How many windows in a row must be within the target. The time is taken over as many. */
const HELD_WINDOWS = 3;

/** With no target, the first window lets the time settle. */
const UNTARGETED_WINDOWS = HELD_WINDOWS + 1;

export function median(times: readonly number[]): number {
  const sorted = Float64Array.from(times).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

interface Repetition {
  /** They are made in turn. */
  readonly requests: readonly number[];
  /** A window's length, in milliseconds. */
  readonly window: number;
  /** The fewest requests in a window, so that a few slow ones cannot fill it. */
  readonly minRequests?: number;
  readonly target?: number;
  /** The most milliseconds to spend on reaching the target. */
  readonly budget: number;
}

/** Repeats requests until their time has stayed within the target, or with no target for a few windows. */
export async function plateauOf(driver: Driver, repetition: Repetition): Promise<Plateau> {
  const { requests, window, minRequests = 1, target, budget } = repetition;
  const start = performance.now();
  const recent: number[][] = [];
  const windows: number[] = [];
  let [count, held] = [0, 0];
  let heldSince = start;
  let slowest: Plateau['slowest'];
  const isOver = (): boolean =>
    target === undefined
      ? windows.length === UNTARGETED_WINDOWS
      : held === HELD_WINDOWS || (windows.length > 0 && performance.now() - start >= budget);

  while (!isOver()) {
    const times: number[] = [];
    const end = performance.now() + window;
    do {
      const milliseconds = await driver.time(requests[count % requests.length], `repeat ${++count}`);
      times.push(milliseconds);
      if (count > EXEMPT_REQUESTS && milliseconds > (slowest?.milliseconds ?? 0))
        slowest = { request: count, milliseconds };
    } while (performance.now() < end || times.length < minRequests);
    const middle = driver.watch.excluding(() => median(times));
    windows.push(middle);
    if (recent.push(times) > HELD_WINDOWS) recent.shift();
    held = target !== undefined && middle <= target ? held + 1 : 0;
    if (held === 0) heldSince = performance.now();
  }
  driver.keep();
  const milliseconds = driver.watch.excluding(() => median(recent.flat()));
  return { milliseconds, windows, slowest, reachedAfter: held === HELD_WINDOWS ? heldSince - start : undefined };
}
