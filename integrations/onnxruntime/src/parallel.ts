import { invalid, reshape, sameShape } from '@sinter/core';
import { type Frontend, findRuntime, isResident } from '@sinter/runtime';
import {
  type Batcher,
  type BatcherOptions,
  batcherOf,
  type PrefetchOptions,
  prefetchOf,
  type Uploaded,
} from '@sinter/serving';
import type { InferenceSession, Tensor } from 'onnxruntime-node';
import { gpuBufferOf, gpuTensorOf } from './gpu-tensors.js';
import type { OnnxRuntime } from './handler.js';
import { describeTensor } from './host-tensors.js';

export type { Batcher, BatcherOptions, HostTensor, PrefetchOptions, Uploaded } from '@sinter/serving';

type Host = Pick<OnnxRuntime, 'Tensor'>;

function frontendOf(op: string, ort: Host): Frontend<Tensor> {
  if (typeof ort?.Tensor !== 'function') invalid(op, "it takes the module 'onnxruntime-node' first");
  return {
    // By its fields, because the two builds of onnxruntime-common have a class each.
    isTensor: (item): item is Tensor => typeof (item as Tensor)?.type === 'string' && 'dims' in (item as Tensor),
    open(caller, tensor) {
      const buffer = gpuBufferOf(caller, 'a tensor', tensor);
      if (buffer) {
        const { runtime, value } = buffer;
        return { runtime, value: sameShape(value.shape, tensor.dims) ? value : reshape(value, tensor.dims) };
      }
      const { shape } = describeTensor('a tensor', tensor);
      return { data: tensor.data, shape, dtype: tensor.type };
    },
    make: (elements) =>
      isResident(elements)
        ? gpuTensorOf(ort.Tensor, elements.runtime, elements.value)
        : new ort.Tensor(elements.dtype as Tensor.Type, elements.data as Float32Array, [...elements.shape]),
    dispose(tensor) {
      if (tensor.location === 'gpu-buffer') tensor.dispose();
    },
    scoped: (work) => work(),
  };
}

/**
 * Makes concurrent runs of a session into one, on feeds that are joined along their first axis. Every input and output
 * of the model must have a batch axis of open size there. A feed's data must not change until its request settles.
 *
 * Only requests that are alike in all but their number of rows share a batch. A request that fails does so alone.
 *
 * @example
 * const run = batcher(ort, session, { maxBatch: 32 });
 * const { logits } = await run({ x: new ort.Tensor('float32', pixels, [1, 3, 224, 224]) });
 */
export function batcher(
  ort: Host,
  session: Pick<InferenceSession, 'run'>,
  options?: BatcherOptions,
): Batcher<[feeds: InferenceSession.FeedsType], InferenceSession.ReturnType> {
  const frontend = frontendOf('batcher', ort);
  if (typeof session?.run !== 'function') invalid('batcher', 'it takes a session after the module');
  return batcherOf(frontend, (feeds: InferenceSession.FeedsType) => session.run(feeds), options);
}

/**
 * Uploads the items of `source` ahead of the loop that reads them, while the GPU computes. Each typed array and
 * `{ data, shape }` in an item becomes a tensor for a session of Sinter's, which the loop owns.
 *
 * @example
 * for await (const feeds of prefetch(ort, readBatches())) {
 *   results.push(await session.run(feeds));
 *   feeds.x.dispose();
 * }
 */
export const prefetch = <Item>(
  ort: Host,
  source: Iterable<Item> | AsyncIterable<Item>,
  options?: PrefetchOptions,
): AsyncGenerator<Uploaded<Item, Tensor>, void, undefined> =>
  prefetchOf(frontendOf('prefetch', ort), findRuntime(), source, options);
