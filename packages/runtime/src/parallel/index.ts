export { type Batcher, type BatcherOptions, batcherOf } from './batcher.js';
export { type DeviceName, devices, type ListedDevice, runtimeNamed, withDevice } from './devices.js';
export { type Elements, type Face, isResident, type Nest, type Resident, unnest } from './face.js';
export { type LaunchOptions, launch } from './launch.js';
export { type HostTensor, type PrefetchOptions, prefetchOf, type Uploaded } from './prefetcher.js';
export { Ranks, type Reduction } from './ranks.js';
export type { GroupOptions } from './rendezvous.js';
export { transfer } from './transfers.js';
