// The KV caches among a compiled function's arguments. What they hold is among its program's inputs and outputs.

import { type Dims, dim, invalid, type Value } from '@sinter/core';
import type { FoundInputs, Runtime } from '@sinter/runtime';
import { KVCache } from './kv-cache.js';

const OP = 'compile';

export class CacheArguments {
  /** The arguments, with undefined for each cache. */
  readonly others: readonly unknown[];
  readonly values: Value[] = [];
  readonly lengths: number[] = [];
  readonly runtime: Runtime | undefined;
  /** Says everything about the caches but their lengths and elements. */
  readonly key: string = '';
  private readonly caches: KVCache[] = [];

  constructor(private readonly args: readonly unknown[]) {
    for (const [place, cache] of args.entries()) {
      if (!(cache instanceof KVCache)) continue;
      if (this.caches.includes(cache)) invalid(OP, 'one KVCache cannot be two of the arguments; clone it');
      this.caches.push(cache);
      this.lengths.push(dim.hint(cache.heldLength));
      this.key += ` cache ${place} ${cache.layers}`;
      for (const { runtime, value } of cache.contents(OP)) {
        this.runtime ??= runtime;
        this.values.push(value);
        this.key += ` ${value.dtype} ${value.dims[1]} ${value.dims[2]} ${value.dims[3]}`;
      }
    }
    this.others = this.caches.length > 0 ? args.map((given) => (given instanceof KVCache ? undefined : given)) : args;
  }

  /** Puts caches back into a list like `others`. */
  restore(others: readonly unknown[], caches: readonly KVCache[] = this.caches): unknown[] {
    let next = 0;
    return others.map((given, place) => (this.args[place] instanceof KVCache ? caches[next++] : given));
  }

  /** A program's results do not go with a step that is half done. */
  checkFinished(): void {
    for (const cache of this.caches) cache.checkFinished(OP);
  }

  /** Gives each cache its share of a run's results, which start with theirs. */
  commit(runtime: Runtime, results: readonly Value[], counts: readonly number[]): void {
    let start = 0;
    for (const [i, cache] of this.caches.entries()) {
      cache.adopt(runtime, results.slice(start, start + counts[i]));
      start += counts[i];
    }
  }

  tracers(): CacheTracers {
    return new CacheTracers(this, this.caches);
  }
}

/** The caches that one trace is given in place of the caller's. */
class CacheTracers {
  private readonly tracers: KVCache[] = [];
  private lengths: Dims = [];

  constructor(
    private readonly given: CacheArguments,
    private readonly caches: readonly KVCache[],
  ) {}

  /** The traced function's arguments. The trace must be active. */
  open(others: readonly unknown[], runtime: Runtime, lengths: Dims, found: FoundInputs): unknown[] {
    this.lengths = lengths;
    for (const [i, cache] of this.caches.entries()) {
      const types = cache.contents(OP).map(({ value: { dims, dtype } }) => ({ dims: dims.with(0, lengths[i]), dtype }));
      const tracer = new KVCache(cache.layers);
      this.tracers.push(tracer);
      tracer.adopt(
        runtime,
        types.map((type) => runtime.hold(found.add(type, 'input'))),
      );
    }
    return this.given.restore(others, this.tracers);
  }

  /** What they hold when the function returns. */
  results(): Value[] {
    for (const tracer of this.tracers) tracer.checkFinished(OP);
    return this.tracers.flatMap((tracer) => tracer.contents(OP).map(({ value }) => value));
  }

  /** A function is decoding if it finds something in a cache, and adds at most one position to any. */
  summary(): { cacheResults: number[]; isDecoding: boolean } {
    const { tracers, lengths } = this;
    const added = tracers.map((tracer, i) => dim.hint(tracer.heldLength) - dim.hint(lengths[i]));
    return {
      cacheResults: tracers.map((tracer) => tracer.contents(OP).length),
      isDecoding: this.given.values.length > 0 && added.every((count) => count <= 1),
    };
  }

  end(): void {
    for (const tracer of this.tracers) tracer.dispose();
  }
}
