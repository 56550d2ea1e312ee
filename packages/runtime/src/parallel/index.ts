export { type Batcher, type BatcherOptions, batcherOf } from './batcher.js';
export { type Elements, type Face, isResident, type Resident } from './face.js';
export { type HostTensor, type PrefetchOptions, prefetchOf, type Uploaded } from './prefetcher.js';
export { transfer } from './transfers.js';
