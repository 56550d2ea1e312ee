import type { DeviceBuffer, MemoryReport } from './device.js';
import { SinterError } from './errors.js';

/** Bytes, or a share of the device's memory. */
export type MemoryLimit = number | `${number}%`;

/** What one user of a device, such as a session, may hold of it, and holds. */
export interface Allowance {
  readonly limit: MemoryLimit;
  used: number;
}

export const isOutOfMemory = (error: unknown): boolean =>
  error instanceof SinterError && error.code === 'OUT_OF_MEMORY';

const mebibytes = (bytes: number): string => `${Number((bytes / 2 ** 20).toPrecision(4))} MiB`;

/** The accounts of one device's memory: what tensors take, the most that was needed at once, and the limits. */
export class MemoryBudget {
  used = 0;
  peak = 0;
  offloaded = 0;
  limit: number;
  /** While this is set, new tensors are charged to it, and work must fit within it too. */
  allowance: Allowance | undefined;
  /** Frees what can be made again. */
  dropCaches = (): void => {};
  private readonly charged = new WeakMap<DeviceBuffer, Allowance>();

  constructor(readonly total: number) {
    this.limit = total;
  }

  /** The bytes that tensors leave for more tensors, or for a run's intermediates. */
  get room(): number {
    return Math.min(this.limit - this.used, this.roomInAllowance);
  }

  bytesIn(limit: MemoryLimit): number {
    const bytes = typeof limit === 'number' ? limit : Math.floor((this.total * Number.parseFloat(limit)) / 100);
    return Math.min(bytes, this.total);
  }

  /** Throws unless there is room for `bytes` more. */
  require(bytes: number): void {
    if (bytes > this.room) throw this.shortOf(bytes);
  }

  add(buffer: DeviceBuffer): void {
    this.used += buffer.capacity;
    this.borrow(0);
    if (!this.allowance) return;
    this.allowance.used += buffer.capacity;
    this.charged.set(buffer, this.allowance);
  }

  remove(buffer: DeviceBuffer): void {
    this.used -= buffer.capacity;
    const allowance = this.charged.get(buffer);
    if (!allowance) return;
    allowance.used -= buffer.capacity;
    this.charged.delete(buffer);
  }

  /** Notes that a run takes `bytes` beside the tensors. */
  borrow(bytes: number): void {
    this.peak = Math.max(this.peak, this.used + bytes);
  }

  report(reserved: number): MemoryReport {
    return { used: this.used, reserved, peak: this.peak, limit: this.limit, parked: this.offloaded };
  }

  resetPeak(): void {
    this.peak = this.used;
  }

  /** Calls `work`, and once more with the caches dropped if it runs out of memory. */
  retryOnOutOfMemory<Result>(work: () => Result): Result {
    try {
      return work();
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      this.dropCaches();
      return work();
    }
  }

  /** The error for `bytes` that cannot be had, which names the limit that is in the way. */
  shortOf(bytes: number): SinterError {
    const { allowance, limit, total } = this;
    const capped = allowance && bytes > this.roomInAllowance;
    const state = capped
      ? `the session's tensors take ${mebibytes(allowance.used)} of its memoryLimit of ${mebibytes(this.bytesIn(allowance.limit))}`
      : `tensors take ${mebibytes(this.used)} of ${limit < total ? 'a memoryLimit of' : 'its'} ${mebibytes(limit)}`;
    const others = bytes <= this.room ? ', and the rest is in pieces or held by other threads or processes' : '';
    const cure = `Use a smaller batch${capped || limit < total ? ', raise memoryLimit' : ''} or dispose of tensors.`;
    return new SinterError(
      'OUT_OF_MEMORY',
      `there is no room for ${mebibytes(bytes)} more: ${state}${others}. ${cure}`,
    );
  }

  private get roomInAllowance(): number {
    return this.allowance ? this.bytesIn(this.allowance.limit) - this.allowance.used : Infinity;
  }
}
