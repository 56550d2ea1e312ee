import { type Coroutine, complete, debug, dim, Lru, SharedWork, SinterError, together } from '@sinter/core';
import type { TaskHandle } from '@sinter/native';
import type { Candidate } from '../candidates/candidate.js';
import type { Gpu } from '../gpu.js';
import { resultOf } from '../jobs.js';
import { DEPENDENT_LAUNCH, type Kernel } from '../kernels/index.js';
import type { Launch } from '../launches.js';
import { Binaries } from './binaries.js';
import type { DiskCache } from './disk-cache.js';

/** Generated kernels, from memory, from disk or from NVRTC. */
export class KernelCache {
  private readonly loaded = new Lru<string, TaskHandle>(4096);
  private readonly loading = new SharedWork<string, TaskHandle>();
  private readonly binaries: Binaries;
  private readonly hasDependentLaunch: boolean;

  constructor(
    private readonly gpu: Gpu,
    disk: DiskCache,
  ) {
    this.binaries = new Binaries(gpu.addon, gpu.info, gpu.versions.nvrtc, disk);
    // CUDA graphs allow it from release 12.3 of the driver.
    this.hasDependentLaunch = gpu.info.architecture >= 90 && gpu.versions.driver >= 12030;
  }

  /** Loads the kernels, compiling side by side those that are new. */
  *prepare(kernels: readonly Kernel[]): Coroutine<void> {
    const missing = kernels.filter(({ source }) => !this.loaded.get(source));
    const distinct = new Map(missing.map((kernel) => [kernel.source, kernel]));
    yield* together(Array.from(distinct.values(), (kernel) => this.obtain(kernel)));
  }

  /** A launch of the kernel, whose slots are its operands. Symbolic sizes are at their examples. It blocks if the kernel has not been prepared. */
  launchOf(kernel: Kernel): Launch {
    const { source, operands, offsets, blocks, threads, sizes } = kernel;
    const task = this.loaded.get(source) ?? complete(this.obtain(kernel));
    const programmatic = this.hasDependentLaunch && source.includes(DEPENDENT_LAUNCH);
    return {
      task,
      slots: operands,
      offsets,
      sizes: sizes.map(dim.hint),
      grid: { blocks: dim.hint(blocks), threads, programmatic },
    };
  }

  launchesOf({ call, callAt = 0, kernels }: Candidate): Launch[] {
    const launches = kernels.map((kernel) => this.launchOf(kernel));
    return call ? launches.toSpliced(callAt, 0, call) : launches;
  }

  private *obtain(kernel: Kernel): Coroutine<TaskHandle> {
    return this.loaded.get(kernel.source) ?? (yield* this.loading.obtain(kernel.source, () => this.load(kernel)));
  }

  private *load(kernel: Kernel): Coroutine<TaskHandle> {
    const [{ source, operands, sizes, sharedBytes }, { addon, handle, info }] = [kernel, this.gpu];
    // A GPU that acts as an older one would not refuse it.
    if (sharedBytes > info.sharedMemoryPerBlock) {
      throw new SinterError('DEVICE', `a generated kernel needs more shared memory than ${info.name} has`);
    }
    debug('kernels', 'kernel', () => source);
    const binary = yield* this.binaries.of(kernel);
    const task = yield* resultOf(addon, addon.loadKernel(handle, binary, operands.length + sizes.length, sharedBytes));
    return this.loaded.set(source, task);
  }
}
