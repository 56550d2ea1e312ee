// Where the pool gets its memory: from the driver's stream-ordered pool, or from segments that stand in for that.

import { alignUp } from '@sinter/core';
import type { Gpu } from '../gpu.js';

/** The driver's pool grows by multiples of this. */
export const CHUNK = 32 << 20;
/** The size of the driver's pages. */
const PAGE = 2 << 20;
/** A GPU that has less than this left after an allocation is taken to have spilled. */
const SPILL_MARGIN = 64 << 20;

export interface Allocator {
  /** An address, or 0 if there is no room. */
  allocate(bytes: number): number;
  /** It does not wait: work on the stream that is queued later may be given the same bytes. */
  free(address: number): void;
  /** Waits for queued work, and gives the driver what is unused, but for `keep` bytes in all. */
  trim(keep: number): void;
}

/** A run of bytes within one of the driver's allocations, between its neighbours there. */
interface Block {
  readonly address: number;
  bytes: number;
  before?: Block;
  after?: Block;
}

/**
 * For a GPU with no memory pools, where every call to the driver is slow and a free waits for the GPU. It takes segments,
 * gives each request the smallest idle block that fits, and joins neighbours when they are freed.
 */
class SegmentAllocator implements Allocator {
  private readonly idle = new Set<Block>();
  private readonly used = new Map<number, Block>();

  constructor(private readonly gpu: Gpu) {}

  allocate(wanted: number): number {
    const bytes = alignUp(wanted);
    const block = this.smallestFor(bytes) ?? this.newSegment(bytes);
    if (!block) return 0;
    this.idle.delete(block);
    if (block.bytes > bytes) {
      const rest = { address: block.address + bytes, bytes: block.bytes - bytes, before: block, after: block.after };
      if (block.after) block.after.before = rest;
      [block.bytes, block.after] = [bytes, rest];
      this.idle.add(rest);
    }
    this.used.set(block.address, block);
    return block.address;
  }

  free(address: number): void {
    const block = this.used.get(address) as Block;
    this.used.delete(address);
    this.idle.add(block);
    this.joinWithNext(block);
    if (block.before) this.joinWithNext(block.before);
  }

  trim(keep: number): void {
    const { addon, handle } = this.gpu;
    addon.synchronize(handle);
    for (const block of this.idle) {
      if (block.before || block.after || addon.reserved(handle) - block.bytes < keep) continue;
      this.idle.delete(block);
      addon.free(handle, block.address);
    }
  }

  private smallestFor(bytes: number): Block | undefined {
    let best: Block | undefined;
    for (const block of this.idle) if (block.bytes >= bytes && (!best || block.bytes < best.bytes)) best = block;
    return best;
  }

  private newSegment(wanted: number): Block | undefined {
    const { addon, handle } = this.gpu;
    const bytes = Math.max(CHUNK, alignUp(wanted, PAGE));
    const address = addon.allocate(handle, bytes);
    return address === 0 ? undefined : { address, bytes };
  }

  private joinWithNext(block: Block): void {
    const { after } = block;
    if (!after || !this.idle.has(block) || !this.idle.delete(after)) return;
    [block.bytes, block.after] = [block.bytes + after.bytes, after.after];
    if (after.after) after.after.before = block;
  }
}

const driverPool = (gpu: Gpu): Allocator => ({
  allocate: (bytes) => gpu.addon.allocate(gpu.handle, bytes),
  free: (address) => gpu.addon.free(gpu.handle, address),
  trim: (keep) => gpu.addon.trim(gpu.handle, keep),
});

/** A driver that spills never says that it has no room, and runs many times slower instead. This says so for it. */
function refusingToSpill({ addon, handle }: Gpu, allocator: Allocator): Allocator {
  return {
    allocate(bytes) {
      const before = addon.reserved(handle);
      const address = allocator.allocate(bytes);
      if (address === 0 || addon.reserved(handle) <= before || addon.available(handle) >= SPILL_MARGIN) return address;
      allocator.free(address);
      allocator.trim(before);
      return 0;
    },
    free: (address) => allocator.free(address),
    trim: (keep) => allocator.trim(keep),
  };
}

export function allocatorFor(gpu: Gpu): Allocator {
  const allocator = gpu.info.pools ? driverPool(gpu) : new SegmentAllocator(gpu);
  return gpu.info.spills ? refusingToSpill(gpu, allocator) : allocator;
}
