// Slow work, such as compiling, is written once as a generator. A synchronous caller runs it to its end with
// `complete`. A `Background` runs it in short slices between the event loop's other work.

/** Work that another thread, the device or a `Background` is doing. */
export interface Pending {
  /** It turns true without the event loop's help, unless `runsHere`. */
  readonly done: boolean;
  /** True of work on this thread, which gets no further while the thread is blocked, except in `wait`. */
  readonly runsHere?: boolean;
  /** Blocks until it is done. */
  wait(): void;
  /** Calls `listener` from the event loop once it is done. Waiting for that keeps no process alive. */
  whenDone(listener: () => void): void;
  /** Says that a caller is waiting, so that it goes ahead of work that has none. */
  hurry?(): void;
}

/** It yields nothing where it may be paused, and a `Pending` that must be done before it goes on. */
export type Coroutine<Result> = Generator<Pending | undefined, Result, void>;

/** Runs a coroutine to its end, blocking for whatever it waits for. */
export function complete<Result>(coroutine: Coroutine<Result>): Result {
  try {
    for (;;) {
      const step = coroutine.next();
      if (step.done) return step.value;
      step.value?.wait();
    }
  } finally {
    coroutine.return(undefined as Result);
  }
}

/** A coroutine that has nothing to wait for. */
export function* immediately<Result>(work: () => Result): Coroutine<Result> {
  yield;
  return work();
}

/** No system call waits for several kinds of work at once, so they are looked at this often. */
const POLL_MILLISECONDS = 0.1;
const nap = new Int32Array(new SharedArrayBuffer(4));

/** Done when any of its members is. */
class FirstOf implements Pending {
  private readonly members: readonly Pending[];

  constructor(pendings: readonly Pending[]) {
    this.members = [...new Set(pendings.flatMap((each) => (each instanceof FirstOf ? each.members : each)))];
  }

  get done(): boolean {
    return this.members.some(({ done }) => done);
  }

  wait(): void {
    this.hurry();
    const sole = this.members.length === 1 ? this.members[0] : this.members.find(({ runsHere }) => runsHere);
    while (!this.done) {
      if (sole) sole.wait();
      else Atomics.wait(nap, 0, 0, POLL_MILLISECONDS);
    }
  }

  whenDone(listener: () => void): void {
    let heard = false;
    const once = (): void => {
      if (heard) return;
      heard = true;
      listener();
    };
    for (const member of this.members) member.whenDone(once);
  }

  hurry(): void {
    for (const member of this.members) member.hurry?.();
  }
}

/** Runs coroutines in turns, so that what they wait for happens side by side. If one throws, the rest are ended. */
export function* together<Result>(coroutines: readonly Coroutine<Result>[]): Coroutine<Result[]> {
  const results = new Array<Result>(coroutines.length);
  let waiting: { index: number; awaited?: Pending }[] = coroutines.map((_, index) => ({ index }));
  try {
    while (waiting.length > 0) {
      const still: typeof waiting = [];
      for (let { index, awaited } of waiting) {
        let ended = false;
        while (!ended && (!awaited || awaited.done)) {
          const step = coroutines[index].next();
          if (step.done) [results[index], ended] = [step.value, true];
          else awaited = step.value;
          yield;
        }
        if (!ended) still.push({ index, awaited });
      }
      waiting = still;
      if (waiting.length > 0) yield new FirstOf(waiting.map(({ awaited }) => awaited as Pending));
    }
    return results;
  } finally {
    for (const coroutine of coroutines) coroutine.return(undefined as Result);
  }
}

/** Runs each stretch of a coroutine, from one yield to the next, inside `around`. */
export function* within<Result>(
  around: <Step>(stretch: () => Step) => Step,
  coroutine: Coroutine<Result>,
): Coroutine<Result> {
  try {
    for (;;) {
      const step = around(() => coroutine.next());
      if (step.done) return step.value;
      yield step.value;
    }
  } finally {
    around(() => coroutine.return(undefined as Result));
  }
}

/** Gives a function that has the result or throws the error, which can so wait behind one that matters more. */
export function* deferringFailure<Result>(work: Coroutine<Result>): Coroutine<() => Result> {
  try {
    const result = yield* work;
    return () => result;
  } catch (error) {
    return () => {
      throw error;
    };
  }
}
