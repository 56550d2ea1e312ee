/** Lets a limited number of tasks be under way at once. The others begin in the order in which they came. */
export class Gate {
  private readonly waiting: (() => void)[] = [];
  private readonly tasks = new Set<Promise<unknown>>();

  constructor(private room: number) {}

  /** If there is room, `task` begins before this returns. */
  run<T>(task: () => Promise<T>): Promise<T> {
    const result = this.admit(task);
    const forget = (): boolean => this.tasks.delete(result);
    this.tasks.add(result);
    result.then(forget, forget);
    return result;
  }

  /** Resolves once every task given so far has ended. */
  async drained(): Promise<void> {
    await Promise.allSettled(this.tasks);
  }

  private async admit<T>(task: () => Promise<T>): Promise<T> {
    if (this.room > 0) this.room--;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    try {
      return await task();
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.room++;
    }
  }
}
