// The memory of a cache that grows, such as a decoder's keys. Its versions are views of one buffer, which differ only in
// their length. Only the longest may be appended to in place, so every version keeps its elements.

import { type Device, type DeviceBuffer, isOutOfMemory } from '@sinter/core';

/** A new buffer has room for this many more rows, unless they are wide, or else for a quarter more. */
const SPARE_ROWS = 512;
const MAX_SPARE_BYTES = 2 << 20;
const GROWTH = 0.25;

export class GrowingBuffer {
  /** The lengths of its views, in rising order. */
  private readonly lengths: number[] = [];

  private constructor(
    private readonly device: Device,
    readonly buffer: DeviceBuffer,
  ) {}

  /** A buffer with one view of `bytes`, and room to spare if the device has any. */
  static allocate(device: Device, bytes: number, rowBytes: number): GrowingBuffer {
    const spare = Math.max(Math.min(SPARE_ROWS * rowBytes, MAX_SPARE_BYTES), Math.ceil(bytes * GROWTH));
    let buffer: DeviceBuffer;
    try {
      // Small caches come in few sizes, so that one conversation's buffers serve the next.
      const roomy = bytes + spare;
      buffer = device.allocate(roomy <= 2 * MAX_SPARE_BYTES ? 2 ** Math.ceil(Math.log2(roomy)) : roomy);
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      buffer = device.allocate(bytes);
    }
    const growing = new GrowingBuffer(device, buffer);
    growing.addView(bytes);
    return growing;
  }

  get longest(): number {
    return this.lengths[this.lengths.length - 1];
  }

  /** Adds a view of `bytes` that starts with the one of `kept` bytes, if that is the longest and there is room. */
  extend(kept: number, bytes: number): boolean {
    const fits = this.longest === kept && bytes <= this.buffer.capacity;
    if (fits) this.addView(bytes);
    return fits;
  }

  addView(bytes: number): void {
    this.lengths.splice(this.lengths.findLastIndex((length) => length <= bytes) + 1, 0, bytes);
  }

  /** Ends a view. The buffer is freed with the last. */
  release(bytes: number): void {
    this.lengths.splice(this.lengths.indexOf(bytes), 1);
    if (this.lengths.length === 0) this.device.free(this.buffer);
  }
}
