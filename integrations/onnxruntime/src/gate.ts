/**
 * Lets a limited number of tasks be under way at once. The others begin in the order in which they came.
 *
 * It only counts them. A set of their promises would keep their results until the next full garbage collection, since
 * each table that V8 discards points to its successor.
 */
export class Gate {
  private readonly waiting: (() => void)[] = [];
  private readonly draining: (() => void)[] = [];
  private running = 0;

  constructor(private readonly room: number) {}

  /** If there is room, `task` begins before this returns. */
  async run<T>(task: () => Promise<T>): Promise<T> {
    if (this.running < this.room) this.running++;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    try {
      return await task();
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else if (--this.running === 0) for (const resolve of this.draining.splice(0)) resolve();
    }
  }

  /** Resolves once no task is under way. */
  async drained(): Promise<void> {
    if (this.running > 0) await new Promise<void>((resolve) => this.draining.push(resolve));
  }
}
