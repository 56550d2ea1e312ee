export { type DeviceName, devices, type ListedDevice } from '@sinter/runtime';
export type { Batcher, BatcherOptions, HostTensor, PrefetchOptions, Uploaded } from '@sinter/serving';
export { onDevice, to } from './devices.js';
export * as distributed from './distributed.js';
export { batcher, prefetch } from './throughput.js';
