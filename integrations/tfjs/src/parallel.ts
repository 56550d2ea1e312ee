import {
  type Batcher,
  type BatcherOptions,
  batcherOf,
  type PrefetchOptions,
  prefetchOf,
  type Uploaded,
} from '@sinter/serving';
import type { Tensor } from '@tensorflow/tfjs-core';
import { activeBackend } from './registration.js';
import { FRONTEND } from './sharing.js';

export type { Shared } from '@sinter/runtime';
export type { Batcher, BatcherOptions, HostTensor, PrefetchOptions, Uploaded } from '@sinter/serving';
export * as distributed from './parallel-training.js';
export { fromShared, share } from './sharing.js';

/**
 * Makes concurrent calls of `fn` run as one, on tensors that are joined along their first axis. `fn` must treat each row
 * apart from the others. It runs in a `tidy`, and the batcher disposes what it returns.
 *
 * Only requests that are alike in all but their number of rows share a batch. A request that fails does so alone.
 *
 * @example
 * const predict = batcher((images: tf.Tensor) => model.predictOnBatch(images), { maxBatch: 32 });
 * const scores = await predict(image.expandDims(0));
 */
export const batcher = <Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options?: BatcherOptions,
): Batcher<Args, Awaited<Result>> => batcherOf(FRONTEND, fn, options);

/**
 * Uploads the items of `source` ahead of the loop that reads them, while the GPU computes. Each typed array and
 * `{ data, shape }` in an item becomes a tensor, which the loop owns.
 *
 * @example
 * for await (const batch of prefetch(readBatches())) {
 *   await model.trainOnBatch(batch.xs, batch.ys);
 *   tf.dispose(batch);
 * }
 */
export const prefetch = <Item>(
  source: Iterable<Item> | AsyncIterable<Item>,
  options?: PrefetchOptions,
): AsyncGenerator<Uploaded<Item, Tensor>, void, undefined> =>
  prefetchOf(FRONTEND, activeBackend()?.runtime, source, options);
