import { bytesOf, type Device, type DeviceBuffer, type HostArray, type Role } from '@sinter/core';
import type { StatusLink } from '../evaluation/status.js';
import type { GrowingBuffer } from './growing-buffer.js';

/** Data up to this size travels with a run instead of having a buffer. */
const SCALAR_BYTES = 64;
const MIN_OFFLOADED = 1 << 16;

let created = 0;

/** The elements behind one or more evaluated values: on the device, on the host, or both. They never change. */
export class Storage {
  readonly serial = created++;
  host: HostArray | undefined;
  buffer: DeviceBuffer | undefined;
  /** Set if `buffer` is shared with other versions of a cache, of which this has the first `bytes`. */
  growing: GrowingBuffer | undefined;
  /** The elements of a weight that has given up its buffer: see `offload`. */
  offloaded: Uint8Array | undefined;
  /** Set if the program that was to compute this failed. */
  error: unknown;
  /** Set while it is not known whether the checks on the way to this passed. */
  status: StatusLink | undefined;
  /** How many of the held values that share this are marked as weights. */
  weightMarks = 0;
  private references = 0;
  private staysOnDevice = false;
  /** The part of the elements that `offload` has copied so far. */
  private leaving: { readonly copy: Uint8Array; done: number } | undefined;
  private watchers: Set<() => void> | undefined;

  constructor(
    private readonly device: Device,
    readonly bytes: number,
  ) {}

  get role(): Role {
    if (this.weightMarks > 0) return 'weight';
    return this.host && this.bytes <= SCALAR_BYTES ? 'scalar' : 'input';
  }

  get isDisposed(): boolean {
    return !this.buffer && !this.host && !this.offloaded && this.error === undefined;
  }

  /** Whether nothing refers to it but its owner and the one run that has retained it. */
  get isSolelyLent(): boolean {
    return this.references === 2 && !this.growing;
  }

  /** The device's copy, uploaded first if there is none. From then on it is never offloaded. */
  onDevice(): DeviceBuffer {
    this.staysOnDevice = true;
    this.leaving = undefined;
    return this.borrow();
  }

  /** As `onDevice`, for a use that is not expected again. */
  borrow(): DeviceBuffer {
    if (this.buffer) return this.buffer;
    const buffer = this.upload(this.offloaded ?? (this.host as HostArray));
    this.forgetOffloaded();
    return buffer;
  }

  /** Whether it has a buffer that has only been borrowed, and has not been offloaded before. */
  get canOffload(): boolean {
    return this.buffer !== undefined && !this.staysOnDevice && !this.growing && this.bytes >= MIN_OFFLOADED;
  }

  /**
   * Moves the elements to the host's memory until they are needed again, if it can. It blocks, and gives the bytes that it
   * copied. Beyond `most` of them, it leaves the rest for later calls.
   */
  offload(most = Infinity): number {
    const { bytes, device } = this;
    const buffer = this.buffer as DeviceBuffer;
    if (!this.canOffload) return 0;
    this.leaving ??= { copy: new Uint8Array(bytes), done: 0 };
    const { copy, done } = this.leaving;
    const slice = copy.subarray(done, Math.min(bytes, done + most));
    device.download(buffer, slice, done);
    this.leaving.done += slice.length;
    if (this.leaving.done < bytes) return slice.length;
    device.free(buffer);
    [this.buffer, this.offloaded, this.leaving, this.staysOnDevice] = [undefined, copy, undefined, true];
    device.budget.offloaded += bytes;
    return slice.length;
  }

  upload(data: HostArray): DeviceBuffer {
    const buffer = this.device.allocate(this.bytes);
    try {
      this.device.upload(buffer, bytesOf(data));
    } catch (error) {
      this.device.free(buffer);
      throw error;
    }
    this.buffer = buffer;
    return buffer;
  }

  retain(): this {
    this.references++;
    return this;
  }

  release(): void {
    if (--this.references > 0) return;
    if (this.growing) this.growing.release(this.bytes);
    else if (this.buffer) this.device.free(this.buffer);
    this.growing = undefined;
    this.buffer = undefined;
    this.status = undefined;
    this.leaving = undefined;
    this.forgetOffloaded();
    if (this.watchers) for (const watcher of this.watchers) watcher();
  }

  /** Calls `watcher` when the last reference goes. */
  watch(watcher: () => void): void {
    this.watchers ??= new Set();
    this.watchers.add(watcher);
  }

  unwatch(watcher: () => void): void {
    this.watchers?.delete(watcher);
  }

  private forgetOffloaded(): void {
    if (this.offloaded) this.device.budget.offloaded -= this.bytes;
    this.offloaded = undefined;
  }
}
