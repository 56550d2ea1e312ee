import {
  type Batcher,
  type BatcherOptions,
  batcherOf,
  type PrefetchOptions,
  prefetchOf,
  type Uploaded,
} from '@sinter/serving';
import { currentRuntime } from '../device.js';
import type { Tensor } from '../tensor.js';
import { FRONTEND } from './frontend.js';

/**
 * Makes concurrent calls of `fn` run as one, on tensors that are joined along their first axis. `fn` must treat each row
 * apart from the others. It runs in a scope, and the batcher disposes what it returns.
 *
 * Only requests that are alike in all but their number of rows share a batch. A request that fails does so alone.
 *
 * @example
 * const embed = sn.batcher(sn.compile((ids: sn.Tensor) => model.forward(ids)), { maxBatch: 32 });
 * const embedding = await embed(sn.tensor([ids], { dtype: 'int32' }));
 */
export const batcher = <Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options?: BatcherOptions,
): Batcher<Args, Awaited<Result>> => batcherOf(FRONTEND, fn, options);

/**
 * Uploads the items of `source` to the current device ahead of the loop that reads them, while the device computes.
 * Each typed array and `{ data, shape }` in an item becomes a tensor, which the loop owns.
 *
 * @example
 * for await (const batch of sn.prefetch(readBatches())) {
 *   step(batch.images, batch.labels).dispose();
 *   sn.dispose(batch);
 * }
 */
export const prefetch = <Item>(
  source: Iterable<Item> | AsyncIterable<Item>,
  options?: PrefetchOptions,
): AsyncGenerator<Uploaded<Item, Tensor>, void, undefined> => prefetchOf(FRONTEND, currentRuntime(), source, options);
