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

/**
 * Generates tokens, with each step queued before the one before it is read, so that the device never waits for the host.
 * One step too many is therefore run, whose results and errors are dropped. It gives the held cache, if it is to be kept.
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

  let coming: Promise<Step> | undefined = queue();
  try {
    for (let steps = 1; ; steps++) {
      const step: Step = await coming;
      coming = steps < maxSteps ? queue(step.tokens) : undefined;
      coming?.catch(ignore);
      try {
        // Only a GPU's reads wait on the event loop, and a timer or a request must be able to stop the loop.
        if (runtime.device.kind !== 'cuda') await nextTurn();
        if (take(await step.read) || !coming) return step.cache.splice(0);
      } finally {
        drop(step);
      }
    }
  } finally {
    await coming?.then(drop, ignore);
  }
}
