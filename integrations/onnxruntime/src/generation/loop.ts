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
  async function queue(after?: Value): Promise<Step> {
    const logits = await decoder.step(after);
    try {
      const tokens = await sampler.next(logits);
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
        // A read that needs no waiting would otherwise never let a timer or a request stop the loop.
        const [tokens] = await Promise.all([step.read, nextTurn()]);
        if (take(tokens) || !coming) return step.cache.splice(0);
      } finally {
        drop(step);
      }
    }
  } finally {
    await coming?.then(drop, ignore);
  }
}
