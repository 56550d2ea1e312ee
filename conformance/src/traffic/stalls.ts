import { setImmediate as nextTurn } from 'node:timers/promises';

/** A time for which the event loop could not turn. */
export interface Stall {
  readonly milliseconds: number;
  /** When it began, in milliseconds since the process did. */
  readonly at: number;
  readonly during: string;
}

/** The few longest of each stage, longest first. */
export interface Stalls {
  readonly untilFirstResult: readonly Stall[];
  readonly afterwards: readonly Stall[];
}

const MAX_KEPT = 5;

/** Measures the gaps between turns of the event loop. A timer wakes it each millisecond, so no core is kept busy. */
export class StallWatch {
  private readonly untilFirstResult: Stall[] = [];
  private readonly afterwards: Stall[] = [];
  private stage = this.untilFirstResult;
  private readonly timer = setInterval(() => this.beat(), 1).unref();
  private latestBeat = performance.now();
  private excluded = 0;
  /** What has been going on since the latest beat. */
  private activities: string[] = [];

  /** Names what the process does from now on. A stall that spans several activities names each. */
  enter(activity: string): void {
    this.activities.push(activity);
  }

  /** Lets the loop turn, as it does between a server's requests, and ends the current activity. */
  async turn(): Promise<void> {
    await nextTurn();
    this.beat();
    this.activities = [];
  }

  /** What follows is after the first result. */
  endStart(): void {
    this.stage = this.afterwards;
  }

  /** Does the harness's own work, which is no part of a stall. */
  excluding<Result>(work: () => Result): Result {
    const start = performance.now();
    const result = work();
    this.excluded += performance.now() - start;
    return result;
  }

  stop(): Stalls {
    clearInterval(this.timer);
    return { untilFirstResult: this.untilFirstResult, afterwards: this.afterwards };
  }

  private beat(): void {
    const { stage, latestBeat: at } = this;
    this.latestBeat = performance.now();
    const milliseconds = this.latestBeat - at - this.excluded;
    if (stage.length < MAX_KEPT || milliseconds > stage[MAX_KEPT - 1].milliseconds) {
      stage.push({ milliseconds, at, during: this.activities.join(', ') || 'a pause' });
      stage.sort((a, b) => b.milliseconds - a.milliseconds).splice(MAX_KEPT);
    }
    this.excluded = 0;
    this.activities = this.activities.slice(-1);
  }
}
