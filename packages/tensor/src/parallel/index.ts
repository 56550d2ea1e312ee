export {
  type Batcher,
  type BatcherOptions,
  type DeviceName,
  devices,
  type HostTensor,
  type ListedDevice,
  type PrefetchOptions,
  type Uploaded,
} from '@sinter/runtime';
export { onDevice, to } from './devices.js';
export * as distributed from './distributed.js';
export { batcher, prefetch } from './throughput.js';
