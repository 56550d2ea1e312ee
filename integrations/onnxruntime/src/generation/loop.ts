import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { releaseAll } from '../executor.js';
import type { Decoder } from './decoder.js';
import type { Sampler } from './sampler.js';

/** A step that has been queued. Its values are held. */
interface Step {
  readonly tokens: Value;
  /** Their download, which was queued straight behind them. */
  readonly read: Promise<BigInt64Array>;
  readonly cache: (Value | undefined)[];
}

export interface LoopOptions {
  /** No more steps than this are queued. */
  readonly maxSteps: number;
  readonly keepsCache: boolean;
  /** Hears each step's tokens, and says whether to stop. */
  take(tokens: BigInt64Array): boolean;
}

const ignore = (): void => {};

/** The device has work for about this long, which carries it through a pause of the host's, such as a garbage collection. */
const AHEAD_MILLISECONDS = 8;
const MAX_AHEAD = 16;

/**
 * Generates tokens, with steps queued before the earlier ones are read, so that the device never waits for the host. A
 * few steps too many are therefore run, whose results and errors are dropped. It gives the held cache, if it is to be kept.
 */
export async function generateTokens(
  runtime: Runtime,
  decoder: Decoder,
  sampler: Sampler,
  { maxSteps, keepsCache, take }: LoopOptions,
): Promise<(Value | undefined)[]> {
  async function queue(latest?: Value): Promise<Step> {
    const stepped = decoder.step(latest);
    const logits = stepped instanceof Promise ? await stepped : stepped;
    try {
      const compiling = sampler.prepare(logits);
      if (compiling) await compiling;
      const tokens = sampler.next(logits);
      const read = runtime.readAsync(tokens) as Promise<BigInt64Array>;
      read.catch(ignore);
      return { tokens, read, cache: keepsCache ? decoder.cache() : [] };
    } finally {
      runtime.release(logits);
    }
  }
  const drop = ({ tokens, cache }: Step): void => releaseAll(runtime, [tokens, ...cache]);

  /** The steps that have not been read, oldest first. Each is queued as soon as the one before it has been. */
  const coming = [queue()];
  let [latest, queued, startedAt] = [coming[0], 1, 0];
  try {
    for (let read = 0; ; read++) {
      // The first two steps may have waited for the compiler.
      if (read === 2) startedAt = performance.now();
      const fit = read > 2 ? (AHEAD_MILLISECONDS * (read - 2)) / (performance.now() - startedAt) : 1;
      for (
        const ahead = Math.max(1, Math.min(fit, read / 2, MAX_AHEAD));
        coming.length <= ahead && queued < maxSteps;
      ) {
        latest = latest.then(({ tokens }) => queue(tokens));
        latest.catch(ignore);
        coming.push(latest);
        queued++;
      }
      const step = await coming[0];
      // Only a GPU's reads wait on the event loop, and a timer or a request must be able to stop the loop.
      if (runtime.device.kind !== 'cuda') await nextTurn();
      if (take(await step.read) || coming.length === 1) return step.cache.splice(0);
      coming.shift();
      drop(step);
    }
  } finally {
    for (const settled of await Promise.allSettled(coming)) if (settled.status === 'fulfilled') drop(settled.value);
  }
}
