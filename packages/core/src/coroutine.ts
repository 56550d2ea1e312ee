// Slow work, such as compiling, is written once as a generator. A synchronous caller runs it to its end with
// `complete`. A `Background` runs it in short slices between the event loop's other work.

/** Work that another thread, the device or a `Background` is doing. */
export interface Pending {
  /** It turns true without the event loop's help, unless the work itself runs there. */
  readonly done: boolean;
  /** Blocks until it is done. */
  wait(): void;
  /** Calls `listener` from the event loop once it is done. Waiting for that keeps no process alive. */
  whenDone(listener: () => void): void;
}

/** It yields nothing where it may be paused, and a `Pending` that must be done before it goes on. */
export type Coroutine<Result> = Generator<Pending | undefined, Result, void>;

/** Runs a coroutine to its end, blocking for whatever it waits for. */
export function complete<Result>(coroutine: Coroutine<Result>): Result {
  for (;;) {
    const step = coroutine.next();
    if (step.done) return step.value;
    step.value?.wait();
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
      if (waiting.length > 0) yield waiting[0].awaited;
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
