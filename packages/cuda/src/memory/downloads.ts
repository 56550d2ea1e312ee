// Copies from the GPU, in segments, so that the pinned memory that they take does not grow with their size.

import { QUEUED_DOWNLOAD_BYTES, type Riders } from '@sinter/core';
import type { DownloadHandle } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { warnOnce } from '../warnings.js';
import type { GpuBuffer } from './pool.js';

const SEGMENT_BYTES = 64 << 20;
const IN_FLIGHT = QUEUED_DOWNLOAD_BYTES / SEGMENT_BYTES;
/** A smaller array's pages are not worth other threads, and its download is one piece with its riders. */
const SMALL_BYTES = 1 << 20;
const PAGE_BYTES = 4096;
/** In milliseconds: a wait is polled if the one before it was short, until it has become long. */
const [SHORT_WAIT, LONG_WAIT] = [2, 5];

function warnIfUnpinned(gpu: Gpu): void {
  if (!gpu.addon.wasRefusedPinning()) return;
  const cure = 'Under WSL, give it more `memory` in .wslconfig.';
  warnOnce(gpu, 'SINTER_NO_PINNING', `The driver pins no more memory, so some copies are slower. ${cure}`);
}

/** Queues the first few segments. Each item completes one, and taking the next item queues another. */
function* segmentsOf(gpu: Gpu, address: number, into: Uint8Array): Generator<() => void> {
  const { addon, handle } = gpu;
  const queued: (() => void)[] = [];
  for (let start = 0, { length } = into; start < length; start += SEGMENT_BYTES) {
    if (queued.length === IN_FLIGHT) yield queued.shift() as () => void;
    const end = Math.min(start + SEGMENT_BYTES, length);
    const download = addon.beginDownload(handle, address + start, end - start);
    queued.push(() => addon.finishDownload(handle, download, into.subarray(start, end)));
  }
  yield* queued;
}

export function download(gpu: Gpu, address: number, into: Uint8Array): void {
  for (const finish of segmentsOf(gpu, address, into)) finish();
  warnIfUnpinned(gpu);
}

/** `finished` waits for the work that is queued when it is called. */
async function downloadLarge(
  gpu: Gpu,
  address: number,
  into: Uint8Array,
  finished: () => Promise<void>,
): Promise<void> {
  const segments = segmentsOf(gpu, address, into);
  let next = segments.next();
  // A new array's pages are faulted in while the GPU still works. That must end before `into` is handed back.
  const touched = gpu.addon.touchPages(into);
  await finished().finally(() => touched);
  for (let done = 1; !next.done; done++) {
    next.value();
    next = segments.next();
    if (!next.done && done % IN_FLIGHT === 0) await finished();
  }
}

/**
 * Downloads that leave the event loop free. Waking the addon's thread, and being woken by it, would be a good part of a
 * language model's token. So while waits are short, the download is polled at each turn of the event loop instead.
 */
export class AsyncDownloads {
  private polls = false;

  /** `finished` waits for the work that is queued when it is called. `beside` may take over a large download. */
  constructor(
    private readonly gpu: Gpu,
    private readonly finished: () => Promise<void>,
    private readonly beside?: (address: number, into: Uint8Array) => Promise<void> | undefined,
  ) {}

  async start(address: number, into: Uint8Array, riders?: Riders): Promise<void> {
    const { gpu } = this;
    const { addon, handle } = gpu;
    const isLarge = into.length >= SMALL_BYTES;
    const ranges = isLarge || into.length === 0 ? [] : [address, into.length];
    for (const { buffer, count } of riders?.parts ?? []) ranges.push((buffer as GpuBuffer).address, count);
    const small = ranges.length > 0 && addon.beginDownload(handle, ...(ranges as [number, number]));
    if (isLarge) await (this.beside?.(address, into) ?? downloadLarge(gpu, address, into, this.finished));
    else await (small ? this.arrivalOf(small, into) : this.finished());
    if (small) addon.finishDownload(handle, small, isLarge ? new Uint8Array(0) : into, riders?.into);
    warnIfUnpinned(gpu);
  }

  private arrivalOf(download: DownloadHandle, into: Uint8Array): Promise<void> {
    const { addon, handle } = this.gpu;
    const start = performance.now();
    const noteWait = (): void => {
      this.polls = performance.now() - start < SHORT_WAIT;
    };
    const sleep = (): Promise<void> => this.finished().then(noteWait);
    if (!this.polls) return sleep();
    let touched = 0;
    return new Promise((resolve, reject) => {
      const poll = (): void => {
        try {
          if (addon.isDownloadDone(handle, download)) return void resolve(noteWait());
          // A new array's pages are faulted in while the GPU still works.
          for (; touched < into.length; touched += PAGE_BYTES) into[touched] = 0;
          if (performance.now() - start < LONG_WAIT) setImmediate(poll);
          else resolve(sleep());
        } catch (error) {
          reject(error);
        }
      };
      setImmediate(poll);
    });
  }
}
