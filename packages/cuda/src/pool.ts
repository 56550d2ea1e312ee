import { ALIGNMENT, alignUp, type DeviceBuffer, SinterError } from '@sinter/core';
import type { Gpu } from './gpu.js';

export interface GpuBuffer extends DeviceBuffer {
  readonly address: number;
}

/** Rounds up by at most an eighth, so that a freed buffer serves the next request of about its size. */
export const capacityFor = (bytes: number): number =>
  alignUp(Math.max(bytes, 1), Math.max(ALIGNMENT, 2 ** (Math.floor(Math.log2(bytes)) - 3)));

/**
 * GPU memory. Freed buffers are kept by size and handed out again without a native call, which is safe because all work
 * is on one stream. What does not fit among the spares goes back to the driver's pool, which can split and join blocks.
 */
export class Pool {
  used = 0;
  private readonly spares = new Map<number, GpuBuffer[]>();
  private spareBytes = 0;
  private arena: GpuBuffer | undefined;

  constructor(private readonly gpu: Gpu) {}

  /** A buffer for a tensor, which counts as used. */
  allocate(bytes: number): GpuBuffer {
    const buffer = this.take(bytes);
    this.used += buffer.capacity;
    return buffer;
  }

  free(buffer: GpuBuffer): void {
    this.used -= buffer.capacity;
    this.giveBack(buffer);
  }

  /** A buffer for the device's own needs. */
  take(bytes: number): GpuBuffer {
    const capacity = capacityFor(bytes);
    const spare = this.spares.get(capacity)?.pop();
    if (spare) this.spareBytes -= capacity;
    return spare ?? this.request(capacity);
  }

  giveBack(buffer: GpuBuffer): void {
    const { capacity } = buffer;
    if (this.spareBytes + capacity > this.gpu.info.memory / 16) this.releaseSpares();
    const list = this.spares.get(capacity);
    if (list) list.push(buffer);
    else this.spares.set(capacity, [buffer]);
    this.spareBytes += capacity;
  }

  /**
   * The address of at least `bytes` for the intermediates of one run. Every program shares it, since runs take turns.
   * It may move at any later call to the pool.
   */
  arenaFor(bytes: number): number {
    if (!this.arena || this.arena.capacity < bytes) {
      this.releaseArena();
      this.arena = this.request(capacityFor(bytes));
    }
    return this.arena.address;
  }

  private request(capacity: number): GpuBuffer {
    const { addon, handle, info } = this.gpu;
    let address = capacity > info.memory ? 0 : addon.allocate(handle, capacity);
    if (address === 0 && capacity <= info.memory) {
      this.releaseSpares();
      this.releaseArena();
      addon.trim(handle);
      address = addon.allocate(handle, capacity);
    }
    if (address !== 0) return { address, capacity };
    const mebibytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MiB`;
    const state = `tensors take ${mebibytes(this.used)} of its ${mebibytes(info.memory)}`;
    throw new SinterError('OUT_OF_MEMORY', `the GPU has no room for ${mebibytes(capacity)} more (${state})`);
  }

  private releaseSpares(): void {
    const buffers = [...this.spares.values()].flat();
    this.spares.clear();
    this.spareBytes = 0;
    for (const { address } of buffers) this.gpu.addon.free(this.gpu.handle, address);
  }

  private releaseArena(): void {
    const { arena } = this;
    this.arena = undefined;
    if (arena) this.gpu.addon.free(this.gpu.handle, arena.address);
  }
}
