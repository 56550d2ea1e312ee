import type { Device, DeviceBuffer } from '@sinter/core';
import { addressOf, type CudaDevice } from './device.js';
import type { Gpu } from './gpu.js';

/** A position in a device's memory. */
export interface Place {
  readonly device: Device;
  readonly buffer: DeviceBuffer;
  readonly offset: number;
}

const gpuOf = (device: Device): Gpu => (device as CudaDevice).workshop.gpu;

/** Queues a copy within one GPU or between two. It comes after the work of both so far, and before their later work. */
export function copyBetweenGpus(to: Place, from: Place, bytes: number): void {
  const { addon, handle } = gpuOf(to.device);
  const source = gpuOf(from.device).handle;
  addon.copy(handle, addressOf(to.buffer) + to.offset, source, addressOf(from.buffer) + from.offset, bytes);
}
