import { bytesOf, type Device, type DeviceBuffer, type HostArray, type Role } from '@sinter/core';
import type { StatusLink } from './status.js';

/** Data up to this size travels with a run instead of having a buffer. */
const SCALAR_BYTES = 64;

let created = 0;

/** The elements behind one or more evaluated values: on the device, on the host, or both. They never change. */
export class Storage {
  readonly serial = created++;
  host: HostArray | undefined;
  buffer: DeviceBuffer | undefined;
  /** Set if the program that was to compute this failed. */
  error: unknown;
  /** Set while it is not known whether the checks on the way to this passed. */
  status: StatusLink | undefined;
  /** How many of the held values that share this are marked as weights. */
  weightMarks = 0;
  private references = 0;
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
    return !this.buffer && !this.host && this.error === undefined;
  }

  /** Whether nothing refers to it but its owner and the one run that has retained it. */
  get isSolelyLent(): boolean {
    return this.references === 2;
  }

  /** The device's copy, uploaded first if there is none. */
  onDevice(): DeviceBuffer {
    return this.buffer ?? this.upload(this.host as HostArray);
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
    if (this.buffer) this.device.free(this.buffer);
    this.buffer = undefined;
    this.status = undefined;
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
}
