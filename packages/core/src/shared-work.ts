import type { Coroutine, Pending } from './coroutine.js';

interface Entry<Result> {
  readonly coroutine: Coroutine<Result>;
  users: number;
  awaited?: Pending;
  outcome?: { result: Result } | { error: unknown };
}

/**
 * Coroutines that are under way, by key, for all who want their results. Whoever has a turn takes the work further, so
 * a synchronous caller never waits for one that is paused. It ends with its last user, and no result is kept.
 */
export class SharedWork<Key, Result> {
  private readonly entries = new Map<Key, Entry<Result>>();

  /** The result of the work for `key`, which `start` begins unless it is under way. */
  *obtain(key: Key, start: () => Coroutine<Result>): Coroutine<Result> {
    const entry = this.entries.get(key) ?? { coroutine: start(), users: 0 };
    this.entries.set(key, entry);
    const outcome = yield* this.join(key, entry);
    if ('error' in outcome) throw outcome.error;
    return outcome.result;
  }

  /** Runs `coroutine` when no other work for `key` is under way. */
  *inTurn(key: Key, coroutine: Coroutine<Result>): Coroutine<Result> {
    for (let ahead = this.entries.get(key); ahead; ahead = this.entries.get(key)) yield* this.join(key, ahead);
    return yield* this.obtain(key, () => coroutine);
  }

  private *join(key: Key, entry: Entry<Result>): Coroutine<NonNullable<Entry<Result>['outcome']>> {
    entry.users++;
    try {
      while (!entry.outcome) {
        if (!entry.awaited || entry.awaited.done) this.step(key, entry);
        if (!entry.outcome) yield entry.awaited;
      }
      return entry.outcome;
    } finally {
      if (--entry.users === 0 && !entry.outcome) {
        this.entries.delete(key);
        entry.coroutine.return(undefined as Result);
      }
    }
  }

  private step(key: Key, entry: Entry<Result>): void {
    try {
      const step = entry.coroutine.next();
      if (step.done) entry.outcome = { result: step.value };
      else entry.awaited = step.value;
    } catch (error) {
      entry.outcome = { error };
    }
    if (entry.outcome) this.entries.delete(key);
  }
}
