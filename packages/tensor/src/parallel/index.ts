export type { Batcher, BatcherOptions, HostTensor, PrefetchOptions, Uploaded } from '@sinter/runtime';
export { batcher, prefetch } from './throughput.js';
