import { ALIGNMENT, alignUp, type DeviceBuffer, MemoryBudget } from '@sinter/core';
import type { EventHandle } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { type Allocator, allocatorFor, CHUNK } from './allocators.js';

export interface GpuBuffer extends DeviceBuffer {
  readonly address: number;
}

/** Memory that the pool takes back when it is trimmed, or when anything else needs the room. */
export interface Loan extends GpuBuffer {
  /** While this is true, work may be queued on it. */
  valid: boolean;
}

/** Left to the driver when all the rest is taken at once: kernels, CUDA graphs and the libraries live outside the pool. */
const HEADROOM = 2 ** 30;

/** With this many spares still in use by queued work, an upload waits for one. */
const MAX_BUSY = 8;

/** Rounds up by at most an eighth, so that a freed buffer serves the next request of about its size. */
export const capacityFor = (bytes: number): number =>
  alignUp(Math.max(bytes, 1), Math.max(ALIGNMENT, 2 ** (Math.floor(Math.log2(bytes)) - 3)));

/**
 * GPU memory. Freed buffers are kept by size and handed out again without a native call, which is safe because all work
 * is on one stream. What does not fit among the spares goes back to the driver's pool, which can split and join blocks.
 * All threads share that pool, and the limit is on its size.
 */
export class Pool {
  readonly budget: MemoryBudget;
  private readonly allocator: Allocator;
  private readonly spares = new Map<number, GpuBuffer[]>();
  private spareBytes = 0;
  /** The buffers that were for uploads. A spare has the end of the work that may use it. */
  private readonly uploaded = new WeakMap<GpuBuffer, EventHandle | undefined>();
  private idle: GpuBuffer | undefined;
  private arena: GpuBuffer | undefined;
  private readonly loans = new Set<Loan>();
  /** All that this has from the driver's pool. */
  private held = 0;
  /** The size at which the driver's pool is kept, whether or not it is used. */
  private floor = 0;

  constructor(private readonly gpu: Gpu) {
    this.budget = new MemoryBudget(gpu.info.memory);
    this.allocator = allocatorFor(gpu);
  }

  get reserved(): number {
    return this.gpu.addon.reserved(this.gpu.handle);
  }

  /** A buffer for a tensor, which counts as used. */
  allocate(bytes: number): GpuBuffer {
    const buffer = this.take(bytes);
    this.budget.add(buffer);
    return buffer;
  }

  /**
   * As `allocate`, but it prefers a buffer that no queued work uses, which `takeIfIdle` then confirms. Runs that overlap
   * soon have one each for their inputs.
   */
  allocateForUpload(bytes: number): GpuBuffer {
    const { addon, handle } = this.gpu;
    const capacity = capacityFor(bytes);
    this.budget.require(capacity);
    const spares = this.spares.get(capacity) ?? [];
    const ends = spares.map((spare) => this.uploaded.get(spare));
    const idle = ends.findIndex((end) => end && addon.isEventDone(handle, end));
    const busy = ends.filter(Boolean).length;
    const address = idle < 0 && busy > 0 && busy < MAX_BUSY ? this.fetch(capacity) : 0;
    const buffer = idle >= 0 ? spares.splice(idle, 1)[0] : address ? { address, capacity } : this.take(bytes);
    if (idle >= 0) this.spareBytes -= capacity;
    if (address) this.held += capacity;
    this.idle = idle >= 0 ? buffer : undefined;
    this.uploaded.set(buffer, undefined);
    this.budget.add(buffer);
    return buffer;
  }

  /** Whether `allocateForUpload` has just found this buffer idle. */
  takeIfIdle(buffer: GpuBuffer): boolean {
    const { idle } = this;
    this.idle = undefined;
    return idle === buffer;
  }

  free(buffer: GpuBuffer): void {
    this.budget.remove(buffer);
    if (this.uploaded.has(buffer)) this.noteLastUse(buffer);
    this.giveBack(buffer);
  }

  /** A buffer for the device's own needs. */
  take(bytes: number): GpuBuffer {
    const capacity = capacityFor(bytes);
    this.budget.require(capacity);
    const spare = this.spares.get(capacity)?.pop();
    if (!spare) return this.request(capacity);
    this.spareBytes -= capacity;
    this.uploaded.delete(spare);
    return spare;
  }

  giveBack(buffer: GpuBuffer): void {
    const { capacity } = buffer;
    if (this.spareBytes + capacity > this.budget.limit / 16) this.releaseSpares();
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
    this.budget.require(bytes);
    if (!this.arena || this.arena.capacity < bytes) {
      this.releaseArena();
      const roomy = capacityFor(bytes);
      this.arena = this.request(roomy <= this.budget.room / 2 ? roomy : alignUp(Math.max(bytes, 1)));
    }
    this.budget.borrow(bytes);
    return this.arena.address;
  }

  /** Memory for work in the background, if there is room beside the tensors and the arena. */
  lend(bytes: number): Loan | undefined {
    const capacity = alignUp(Math.max(bytes, 1));
    const { limit, used } = this.budget;
    if (capacity > limit - used - (this.arena?.capacity ?? 0)) return undefined;
    let address = this.fetch(capacity);
    if (address === 0) {
      this.releaseSpares();
      address = this.fetch(capacity);
      if (this.floor > 0) this.fillTo(this.floor);
    }
    if (address === 0) return undefined;
    const loan = { address, capacity, valid: true };
    this.held += capacity;
    this.loans.add(loan);
    return loan;
  }

  endLoan(loan: Loan): void {
    loan.valid = false;
    if (this.loans.delete(loan)) this.release(loan);
  }

  /** Sets the limit, and with `atOnce` takes it all now. If that cannot be had, nothing changes. */
  setLimit(limit: number, atOnce: boolean): void {
    const { addon, handle } = this.gpu;
    const { budget } = this;
    const before = budget.limit;
    if (this.floor > 0 || this.reserved > limit) this.trim();
    budget.limit = limit;
    if (!atOnce) return;
    const wanted = limit < budget.total ? limit : addon.available(handle) + this.reserved - HEADROOM;
    if (this.fillTo(Math.floor(wanted / CHUNK) * CHUNK)) return;
    const error = budget.shortOf(wanted - this.held);
    budget.limit = before;
    throw error;
  }

  /** Gives the driver all that no tensor uses. It waits for queued work. */
  trim(): void {
    this.releaseSpares();
    this.releaseArena();
    for (const loan of this.loans) this.endLoan(loan);
    this.floor = 0;
    this.allocator.trim(0);
  }

  /** Freeing never throws, so a GPU that has failed leaves the buffer an ordinary spare. */
  private noteLastUse(buffer: GpuBuffer): void {
    try {
      this.uploaded.set(buffer, this.gpu.addon.recordEvent(this.gpu.handle));
    } catch {
      this.uploaded.delete(buffer);
    }
  }

  private fillTo(floor: number): boolean {
    const { allocator } = this;
    const missing = floor - this.reserved;
    if (missing > 0) {
      const address = allocator.allocate(missing);
      if (address === 0) return false;
      allocator.free(address);
    }
    this.floor = Math.max(floor, 0);
    allocator.trim(this.floor);
    return true;
  }

  private request(capacity: number): GpuBuffer {
    const address = this.fetch(capacity) || this.fetchAfterTrim(capacity);
    if (address === 0) throw this.budget.shortOf(capacity);
    this.held += capacity;
    return { address, capacity };
  }

  /** An address, or 0 if the driver has no room, or its pool would outgrow the limit. */
  private fetch(capacity: number): number {
    const { allocator } = this;
    if (this.budget.limit === this.budget.total) return allocator.allocate(capacity);
    const limit = Math.max(this.budget.limit, CHUNK);
    if (this.held + capacity > limit) return 0;
    const address = allocator.allocate(capacity);
    if (address === 0 || this.reserved <= limit) return address;
    allocator.free(address);
    allocator.trim(0);
    return 0;
  }

  private fetchAfterTrim(capacity: number): number {
    const { floor } = this;
    this.trim();
    const address = this.fetch(capacity);
    if (floor > 0) this.fillTo(floor);
    return address;
  }

  private release({ address, capacity }: GpuBuffer): void {
    this.held -= capacity;
    this.allocator.free(address);
  }

  private releaseSpares(): void {
    const buffers = [...this.spares.values()].flat();
    this.spares.clear();
    this.spareBytes = 0;
    for (const buffer of buffers) this.release(buffer);
  }

  private releaseArena(): void {
    const { arena } = this;
    this.arena = undefined;
    if (arena) this.release(arena);
  }
}
