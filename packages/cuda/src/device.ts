import { join } from 'node:path';
import {
  type Device,
  type DeviceBuffer,
  type Executable,
  type FusedKind,
  type MemoryReport,
  messageOf,
  type Program,
  SinterError,
} from '@sinter/core';
import type { CudaAddon } from '@sinter/native';
import { Chooser } from './chooser.js';
import { DiskCache } from './disk-cache.js';
import { CudaExecutable, type Workshop } from './executable.js';
import type { Gpu } from './gpu.js';
import { KernelCache } from './kernel-cache.js';
import type { Versions } from './libraries.js';
import { type GpuBuffer, Pool } from './pool.js';
import { Tuner } from './tuner.js';

const dotted = (version: number): string =>
  `${Math.floor(version / 10000)}.${Math.floor(version / 100) % 100}.${version % 100}`;

function describe({ info, versions: { nvrtc, cublasLt, cudnn } }: Gpu): string {
  const cuda = `CUDA ${Math.floor(nvrtc / 1000)}.${(nvrtc % 1000) / 10}`;
  return `${info.name} (${cuda}, cuBLASLt ${dotted(cublasLt)}, ${cudnn ? `cuDNN ${dotted(cudnn)}` : 'no cuDNN'})`;
}

/** Gives the addon's errors a code. */
export function guarded<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (cause) {
    throw cause instanceof SinterError ? cause : new SinterError('DEVICE', messageOf(cause), { cause });
  }
}

export const addressOf = (buffer: DeviceBuffer): number => (buffer as GpuBuffer).address;

export class CudaDevice implements Device {
  readonly kind = 'cuda';
  readonly description: string;
  readonly fused: readonly FusedKind[];
  readonly workshop: Workshop;
  /** One for each mark that the GPU has not passed, oldest first. */
  private readonly waiting: { hear(error?: string): void; borrowed?: Uint8Array }[] = [];

  constructor(addon: CudaAddon, index: number, versions: Versions, cacheDir: string) {
    const { waiting } = this;
    const handle = addon.openGpu(index, (error) => waiting.shift()?.hear(error));
    const gpu = { addon, handle, info: addon.describeGpu(index), versions };
    const pool = new Pool(gpu);
    const kernels = new KernelCache(gpu, new DiskCache(join(cacheDir, 'kernels')));
    const tuner = new Tuner({ gpu, pool, kernels });
    const chooser = new Chooser(gpu, tuner, new DiskCache(join(cacheDir, 'tuning')));
    this.workshop = { gpu, pool, kernels, tuner, chooser };
    this.description = describe(gpu);
    // The attention kernel needs TF32 instructions, which came with compute capability 8.0.
    const attention = gpu.info.architecture >= 80 ? (['scores', 'attend'] as const) : [];
    this.fused = versions.cudnn === undefined ? attention : [...attention, 'lstm'];
  }

  allocate(bytes: number): DeviceBuffer {
    return guarded(() => this.workshop.pool.allocate(bytes));
  }

  free(buffer: DeviceBuffer): void {
    this.workshop.pool.free(buffer as GpuBuffer);
  }

  upload(buffer: DeviceBuffer, data: Uint8Array): void {
    const { addon, handle } = this.workshop.gpu;
    guarded(() => addon.upload(handle, addressOf(buffer), data));
  }

  uploadAsync(buffer: DeviceBuffer, data: Uint8Array): Promise<void> {
    const { addon, handle } = this.workshop.gpu;
    return this.untilPassed(() => addon.uploadAndMark(handle, addressOf(buffer), data), data);
  }

  download(buffer: DeviceBuffer, into: Uint8Array): void {
    this.beginDownload(buffer, into)();
  }

  async downloadAsync(buffer: DeviceBuffer, into: Uint8Array): Promise<void> {
    const finish = this.beginDownload(buffer, into);
    await this.finished();
    finish();
  }

  load(program: Program): Executable {
    return guarded(() => new CudaExecutable(this.workshop, program));
  }

  synchronize(): void {
    const { addon, handle } = this.workshop.gpu;
    guarded(() => addon.synchronize(handle));
  }

  finished(): Promise<void> {
    const { addon, handle } = this.workshop.gpu;
    return this.untilPassed(() => addon.mark(handle));
  }

  memory(): MemoryReport {
    const { gpu, pool } = this.workshop;
    return { used: pool.used, reserved: guarded(() => gpu.addon.reserved(gpu.handle)) };
  }

  /** Sets a mark and waits for it, keeping `borrowed` from being collected meanwhile. */
  private untilPassed(mark: () => void, borrowed?: Uint8Array): Promise<void> {
    return new Promise((resolve, reject) => {
      guarded(mark);
      const hear = (error?: string): void =>
        error === undefined ? resolve() : reject(new SinterError('DEVICE', error));
      this.waiting.push({ hear, borrowed });
    });
  }

  /** Queues the copy to pinned memory, and gives the function that completes it. */
  private beginDownload(buffer: DeviceBuffer, into: Uint8Array): () => void {
    if (into.length === 0) return () => {};
    const { addon, handle } = this.workshop.gpu;
    const download = guarded(() => addon.beginDownload(handle, addressOf(buffer), into.length));
    return () => guarded(() => addon.finishDownload(handle, download, into));
  }
}
