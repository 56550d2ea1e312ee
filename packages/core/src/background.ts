import type { Coroutine, Pending } from './coroutine.js';
import { SinterError } from './errors.js';

/** How long one turn of the event loop spends on all background work, if a caller awaits some of it and if none does. */
const AWAITED_SLICE_MILLISECONDS = 6;
const SLICE_MILLISECONDS = 2;
/** A program that has not let the event loop turn for this long does a slice itself. */
const STARVED_MILLISECONDS = 8;
/**
 * While runs keep coming less than this far apart, work that nobody awaits gets only a share of the thread's time. The
 * share grows with the device's load, since a loop that leaves the device idle has little to gain from tuning.
 */
const BUSY_MILLISECONDS = 50;
const MIN_SHARE = 1 / 48;
const MAX_SHARE = 1 / 8;
const NEVER = 2 ** 31 - 1;

/** Unfinished work, in the order in which it gets its next turn. */
const unfinished = new Set<Background<unknown>>();
const next: { slice?: NodeJS.Immediate; idleSlice?: NodeJS.Timeout } = {};
let lastSliceAt = 0;
let slicing = false;
let lastRunAt = -Infinity;
/** Until then, work that nobody awaits has had its share. Runs bring it forward, but not before `soonest`. */
let restUntil = 0;
let soonest = 0;

const restLeft = (now: number): number => (now - lastRunAt < BUSY_MILLISECONDS ? restUntil - now : 0);

/** Work that callers await comes first, and holds the rest up while it can run. */
function runSlice(): void {
  if (slicing) return;
  slicing = true;
  const ready = [...unfinished].filter((work) => work.isReady);
  const awaited = ready.filter((work) => work.isAwaited);
  const start = performance.now();
  const deadline = start + (awaited.length > 0 ? AWAITED_SLICE_MILLISECONDS : SLICE_MILLISECONDS);
  try {
    for (const work of awaited.length > 0 || restLeft(start) > 0 ? awaited : ready) {
      if (unfinished.delete(work)) unfinished.add(work);
      work.advance(deadline);
      if (performance.now() >= deadline) break;
    }
  } finally {
    slicing = false;
  }
  lastSliceAt = performance.now();
  if (awaited.length === 0 && restLeft(start) <= 0) {
    restUntil = start + (lastSliceAt - start) / MIN_SHARE;
    soonest = start + (lastSliceAt - start) / MAX_SHARE;
  }
  scheduleSlice();
}

function scheduleSlice(): void {
  const ready = [...unfinished].filter((work) => work.isReady);
  if (ready.some((work) => work.isAwaited)) {
    next.slice ??= setImmediate(() => {
      next.slice = undefined;
      runSlice();
    });
  } else if (ready.length > 0) {
    // An immediate that keeps no process alive would not wake an idle loop either.
    next.idleSlice ??= setTimeout(
      () => {
        next.idleSlice = undefined;
        runSlice();
      },
      Math.min(BUSY_MILLISECONDS, Math.max(1, restLeft(performance.now()))),
    ).unref();
  }
}

/**
 * Says that a run has been queued, which the device should need at least `milliseconds` for. It also lets background
 * work go on in a program that never yields, such as a synchronous training loop.
 */
export function advanceBackground(milliseconds = 0): void {
  lastRunAt = performance.now();
  restUntil = Math.max(soonest, restUntil - milliseconds / MIN_SHARE);
  if (unfinished.size > 0 && lastRunAt - lastSliceAt > STARVED_MILLISECONDS && restLeft(lastRunAt) <= 0) runSlice();
}

/** Does now all the work that is under way, and any that it starts. */
export function finishBackground(): void {
  for (const work of unfinished) work.wait();
}

/** A coroutine that runs in slices on the event loop. It keeps the process alive only while a caller awaits it. */
export class Background<Result> implements Pending {
  readonly runsHere = true;
  private outcome: { result: Result } | { error: unknown } | undefined;
  private awaited: Pending | undefined;
  private readonly listeners: (() => void)[] = [];
  private keepAlive: NodeJS.Timeout | undefined;
  private hurried = false;
  /** Whether the coroutine is running now, and so has called whatever is asking. */
  private stepping = false;

  /** `onError` hears of a failure, whether or not anyone asks for the result. Being cancelled is none. */
  constructor(
    private readonly coroutine: Coroutine<Result>,
    private readonly onError?: (error: unknown) => void,
  ) {
    if (unfinished.size === 0) lastSliceAt = performance.now();
    unfinished.add(this);
    scheduleSlice();
  }

  get done(): boolean {
    return this.outcome !== undefined;
  }

  /** @internal */
  get isReady(): boolean {
    return !this.outcome && !this.stepping && (!this.awaited || this.awaited.done);
  }

  /** @internal */
  get isAwaited(): boolean {
    return this.hurried;
  }

  wait(): void {
    if (this.stepping && !this.outcome) throw new Error('background work cannot wait for itself');
    while (!this.outcome) {
      this.awaited?.wait();
      this.step();
    }
  }

  hurry(): void {
    if (this.hurried) return;
    this.hurried = true;
    this.awaited?.hurry?.();
    scheduleSlice();
  }

  whenDone(listener: () => void): void {
    if (this.outcome) queueMicrotask(listener);
    else this.listeners.push(listener);
  }

  /** Does the rest of the work now, and gives its result or throws its error. */
  finish(): Result {
    this.wait();
    const outcome = this.outcome as { result: Result } | { error: unknown };
    if ('error' in outcome) throw outcome.error;
    return outcome.result;
  }

  /** As `finish`, with the event loop free meanwhile. */
  async result(): Promise<Result> {
    if (!this.outcome) {
      this.keepAlive ??= setInterval(() => {}, NEVER);
      this.hurry();
      await new Promise<void>((resolve) => this.listeners.push(resolve));
    }
    return this.finish();
  }

  /** Ends the work where it stands, running its `finally` blocks. What other threads are doing for it is dropped. */
  cancel(): void {
    if (this.outcome) return;
    this.end({ error: new SinterError('DISPOSED', 'it was released while it was being compiled') });
    if (!this.stepping) this.coroutine.return(undefined as Result);
  }

  /** Goes on now, until it must wait or `performance.now()` passes the deadline. */
  advance(deadline = Infinity): void {
    if (!this.isReady) return;
    while (this.isReady) {
      this.step();
      if (performance.now() >= deadline) break;
    }
    if (this.hurried) this.awaited?.hurry?.();
    this.awaited?.whenDone(scheduleSlice);
  }

  private step(): void {
    let step: IteratorResult<Pending | undefined, Result>;
    this.stepping = true;
    try {
      step = this.coroutine.next();
    } catch (error) {
      if (this.outcome) return;
      this.end({ error });
      this.onError?.(error);
      return;
    } finally {
      this.stepping = false;
    }
    // It has an outcome if it cancelled itself.
    if (this.outcome) this.coroutine.return(undefined as Result);
    else if (step.done) this.end({ result: step.value });
    else this.awaited = step.value;
  }

  private end(outcome: { result: Result } | { error: unknown }): void {
    this.outcome = outcome;
    this.awaited = undefined;
    unfinished.delete(this);
    clearInterval(this.keepAlive);
    for (const listener of this.listeners.splice(0)) queueMicrotask(listener);
  }
}
