import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Repeats, repeat, type Timing } from '@sinter/runtime/measure';

export { type Repeats, repeat, type Timing, timingOf } from '@sinter/runtime/measure';

export const scaledBy = ({ median, fastest, slowest, quartiles: [low, high], runs }: Timing, by: number): Timing => ({
  median: median * by,
  fastest: fastest * by,
  slowest: slowest * by,
  quartiles: [low * by, high * by],
  runs,
});

/**
 * The longest time for which the event loop could not turn during the runs. Watching keeps a core busy, so these runs
 * are apart from the timed ones.
 */
export async function longestStall(run: (turn: number) => Promise<number>, repeats: Repeats): Promise<number> {
  let longest = 0;
  let watching = true;
  async function watch(): Promise<void> {
    while (watching) {
      const before = performance.now();
      await nextTurn();
      longest = Math.max(longest, performance.now() - before);
    }
  }
  const watcher = watch();
  try {
    // Runs that settle at once would follow each other in one turn, and count as a single stall.
    await repeat((turn) => run(turn).finally(() => nextTurn()), repeats);
  } finally {
    watching = false;
    await watcher;
  }
  return longest;
}
