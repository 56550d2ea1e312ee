// Copies from the GPU, in segments, so that the pinned memory that they take does not grow with their size.

import { QUEUED_DOWNLOAD_BYTES } from '@sinter/core';
import type { Gpu } from './gpu.js';
import { warnOnce } from './warnings.js';

const SEGMENT_BYTES = 64 << 20;
const IN_FLIGHT = QUEUED_DOWNLOAD_BYTES / SEGMENT_BYTES;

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
export async function downloadAsync(
  gpu: Gpu,
  address: number,
  into: Uint8Array,
  finished: () => Promise<void>,
): Promise<void> {
  if (into.length === 0) return finished();
  const segments = segmentsOf(gpu, address, into);
  let next = segments.next();
  // A new array's pages are faulted in while the GPU still works. That must end before `into` is handed back.
  const touched = into.length >= 1 << 20 ? gpu.addon.touchPages(into) : undefined;
  await finished().finally(() => touched);
  for (let done = 1; !next.done; done++) {
    next.value();
    next = segments.next();
    if (!next.done && done % IN_FLIGHT === 0) await finished();
  }
  warnIfUnpinned(gpu);
}
