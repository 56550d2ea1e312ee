import type { Append, Binding, Device, DeviceBuffer } from '@sinter/core';
import { GrowingBuffer } from '../storage/growing-buffer.js';
import type { Storage } from '../storage/storage.js';

/** Finds room for the caches that one run appends to. */
export class Appends {
  /** By output: the memory of the whole result, and the part of it that the program writes. */
  readonly wholes: (GrowingBuffer | undefined)[] = [];
  readonly tails: (DeviceBuffer | undefined)[] = [];
  /** How many caches had to be copied, because they were full or had been appended to already. */
  copied = 0;

  /** `sizes` are those of the whole results. */
  constructor(
    private readonly device: Device,
    private readonly sizes: readonly number[],
  ) {}

  place(appends: readonly Append[], inputs: readonly Storage[], binding?: Binding): void {
    const { device, sizes } = this;
    for (const { output, input, rowBytes } of appends) {
      const past = input === undefined ? undefined : inputs[input];
      let whole = past?.growing?.extend(past.bytes, sizes[output]) ? past.growing : undefined;
      const isInPlace = whole !== undefined;
      whole ??= GrowingBuffer.allocate(device, sizes[output], binding ? binding.of(rowBytes) : (rowBytes as number));
      this.wholes[output] = whole;
      this.tails[output] = device.tailOf(whole.buffer, past?.bytes ?? 0);
      if (!past || isInPlace) continue;
      device.copy(whole.buffer, past.onDevice(), past.bytes);
      this.copied++;
    }
  }

  /** For a run that failed. */
  undo(): void {
    for (const [output, whole] of this.wholes.entries()) whole?.release(this.sizes[output]);
  }
}
