import { type Device, type DeviceBuffer, type DType, SinterError } from '@sinter/core';
import type { CommunicatorDescription, CommunicatorFailure, CommunicatorHandle, CudaAddon } from '@sinter/native';
import { addressOf, type CudaDevice } from './device.js';
import { findNccl, libraryVersionText } from './discovery/libraries.js';
import type { Gpu } from './gpu.js';

/** A position in a device's memory. */
export interface Place {
  readonly device: Device;
  readonly buffer: DeviceBuffer;
  readonly offset: number;
}

const gpuOf = (device: Device): Gpu => (device as CudaDevice).context.gpu;

/** Queues a copy within one GPU or between two. It comes after the work of both so far, and before their later work. */
export function copyBetweenGpus(to: Place, from: Place, bytes: number): void {
  const { addon, handle } = gpuOf(to.device);
  const source = gpuOf(from.device).handle;
  addon.copy(handle, addressOf(to.buffer) + to.offset, source, addressOf(from.buffer) + from.offset, bytes);
}

/** NCCL's `ncclDataType_t` for each dtype that it can sum. */
const NCCL_TYPES: Readonly<Partial<Record<DType, number>>> = {
  int8: 0,
  uint8: 1,
  int32: 2,
  uint32: 3,
  int64: 4,
  uint64: 5,
  float16: 6,
  float32: 7,
  float64: 8,
  bfloat16: 9,
};

export const canSum = (dtype: DType): boolean => NCCL_TYPES[dtype] !== undefined;

/** The watchdog relies on aborting a communicator that does not block, which older releases handle poorly. */
const MIN_NCCL = 21800;

/** One rank's end of NCCL. Its collectives are queued among the device's other work. */
export class Communicator {
  /** How many collectives it has queued. */
  queued = 0;
  private readonly addon: CudaAddon;
  private readonly handle: CommunicatorHandle;

  /** Finds and opens NCCL, which nothing else needs. */
  static openLibrary(device: Device, libraryPath: string): void {
    const { addon, versions } = gpuOf(device);
    const path = findNccl(libraryPath, Math.floor(versions.nvrtc / 1000));
    const version = addon.openNccl(path);
    if (version >= MIN_NCCL) return;
    const wanted = `NCCL ${libraryVersionText(MIN_NCCL)} or newer is needed`;
    throw new SinterError('UNSUPPORTED', `${wanted}, but ${path} is ${libraryVersionText(version)}`);
  }

  /** What one rank makes, and all ranks pass to the constructor. */
  static newId(device: Device): Uint8Array {
    return gpuOf(device).addon.newCommunicatorId();
  }

  /** Blocks until every rank has come. */
  constructor(device: Device, description: CommunicatorDescription) {
    const { addon, handle } = gpuOf(device);
    this.addon = addon;
    this.handle = addon.openCommunicator(handle, description);
  }

  sum(from: DeviceBuffer, to: DeviceBuffer, count: number, dtype: DType): void {
    this.addon.allReduce(this.handle, addressOf(from), addressOf(to), count, NCCL_TYPES[dtype] as number);
    this.queued++;
  }

  broadcast(from: DeviceBuffer, to: DeviceBuffer, bytes: number, root: number): void {
    this.addon.broadcast(this.handle, addressOf(from), addressOf(to), bytes, root);
    this.queued++;
  }

  gather(from: DeviceBuffer, to: DeviceBuffer, bytes: number): void {
    this.addon.allGather(this.handle, addressOf(from), addressOf(to), bytes);
    this.queued++;
  }

  failure(): CommunicatorFailure | undefined {
    return this.addon.communicatorFailure(this.handle);
  }

  abort(): void {
    this.addon.abortCommunicator(this.handle);
  }
}
