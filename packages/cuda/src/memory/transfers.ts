// Waiting for the GPU, and copying beside its work, on the addon's threads.

import { isOutOfMemory, QUEUED_DOWNLOAD_BYTES } from '@sinter/core';
import type { Listeners } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import type { Health } from '../health.js';
import { AsyncDownloads } from './downloads.js';
import type { GpuBuffer, Pool } from './pool.js';

type Queue = keyof Listeners;

interface Call {
  hear(error?: string): void;
  /** It must not be collected meanwhile. */
  readonly borrowed?: Uint8Array;
}

/** The calls whose ends the addon has yet to report, oldest first. */
export class Waiting {
  readonly queues: Record<Queue, Call[]> = { marks: [], uploads: [], downloads: [] };
  readonly listeners: Listeners = {
    marks: (error) => this.queues.marks.shift()?.hear(error),
    uploads: (error) => this.queues.uploads.shift()?.hear(error),
    downloads: (error) => this.queues.downloads.shift()?.hear(error),
  };
}

export class Transfers {
  readonly downloads: AsyncDownloads;

  constructor(
    private readonly gpu: Gpu,
    private readonly pool: Pool,
    private readonly health: Health,
    private readonly waiting: Waiting,
  ) {
    this.downloads = new AsyncDownloads(
      gpu,
      () => this.finished(),
      (address, into) => this.downloadBeside(address, into),
    );
  }

  finished(): Promise<void> {
    return this.until('marks', () => this.gpu.addon.mark(this.gpu.handle));
  }

  upload(buffer: GpuBuffer, data: Uint8Array): Promise<void> {
    const { addon, handle } = this.gpu;
    const isIdle = this.pool.takeIfIdle(buffer);
    return this.until('uploads', () => addon.uploadAndMark(handle, buffer.address, data, isIdle), data);
  }

  /**
   * While other runs are under way, a download on the main stream would hold up their kernels. So it leaves on another, from
   * a snapshot, since the caller may change the original at once. With no room for that, it takes its turn after all.
   */
  private downloadBeside(address: number, into: Uint8Array): Promise<void> | undefined {
    const [{ addon, handle }, { pool }] = [this.gpu, this];
    const isAlone = Object.values(this.waiting.queues).every(({ length }) => length === 0);
    if (isAlone || into.length > QUEUED_DOWNLOAD_BYTES || !addon.canShare(into)) return undefined;
    let snapshot: GpuBuffer;
    try {
      snapshot = pool.take(into.length);
    } catch (error) {
      if (isOutOfMemory(error)) return undefined;
      throw error;
    }
    const start = (): void => {
      addon.copy(handle, snapshot.address, handle, address, into.length);
      addon.downloadAndMark(handle, snapshot.address, into);
    };
    return this.until('downloads', start, into).finally(() => pool.giveBack(snapshot));
  }

  private until(queue: Queue, start: () => void, borrowed?: Uint8Array): Promise<void> {
    return new Promise((resolve, reject) => {
      start();
      const hear = (error?: string): void => (error === undefined ? resolve() : reject(this.health.errorFor(error)));
      this.waiting.queues[queue].push({ hear, borrowed });
    });
  }
}
