export { type Batcher, type BatcherOptions, batcherOf } from './batcher.js';
export { type HostTensor, type PrefetchOptions, prefetchOf, type Uploaded } from './prefetcher.js';
