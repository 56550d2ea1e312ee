import { Lru, SinterError } from '@sinter/core';
import type { Launch, TaskHandle } from '@sinter/native';
import type { DiskCache } from './disk-cache.js';
import type { Gpu } from './gpu.js';
import { EARLY_START, type Kernel, PRELUDE, THREADS } from './kernels/index.js';

export const compileOptions = (architecture: number): string[] => [
  `--gpu-architecture=sm_${architecture}`,
  '--std=c++17',
  '--disable-warnings',
];

/** Generated kernels, from memory, from disk or from NVRTC. */
export class KernelCache {
  private readonly loaded = new Lru<string, TaskHandle>(4096);
  private readonly options: readonly string[];
  private readonly startsEarly: boolean;

  constructor(
    private readonly gpu: Gpu,
    private readonly disk: DiskCache,
  ) {
    this.options = compileOptions(gpu.info.architecture);
    // CUDA graphs allow it from release 12.3 of the driver.
    this.startsEarly = gpu.info.architecture >= 90 && gpu.versions.driver >= 12030;
  }

  /** Loads the kernels, compiling side by side those that are new. */
  prepare(kernels: readonly Kernel[]): void {
    const wanted = new Map(
      kernels.filter(({ source }) => !this.loaded.get(source)).map((kernel) => [kernel.source, kernel]),
    );
    const missing = [...wanted.values()].filter((kernel) => {
      const binary = this.disk.read(this.keyOf(kernel));
      if (binary) this.load(kernel, binary);
      return !binary;
    });
    if (missing.length === 0) return;
    const sources = missing.map(({ source }) => PRELUDE + source);
    for (const [i, binary] of this.gpu.addon.compile(sources, this.options).entries()) {
      if (typeof binary === 'string') throw new SinterError('DEVICE', `a generated kernel does not compile: ${binary}`);
      this.disk.write(this.keyOf(missing[i]), binary);
      this.load(missing[i], binary);
    }
  }

  /** A launch of the kernel, whose slots are its operands. */
  launchOf(kernel: Kernel): Launch {
    const { source, operands, blocks, sizes, guarded } = kernel;
    this.prepare([kernel]);
    const early = this.startsEarly && source.includes(EARLY_START);
    const grid = { blocks, threads: THREADS, sizes, early, guarded };
    return { task: this.loaded.get(source) as TaskHandle, slots: operands, grid };
  }

  private keyOf({ source }: Kernel): string {
    return [this.gpu.versions.nvrtc, ...this.options, PRELUDE, source].join('\n');
  }

  private load({ source, operands, sizes }: Kernel, binary: Uint8Array): void {
    this.loaded.set(source, this.gpu.addon.loadKernel(this.gpu.handle, binary, operands.length + sizes.length));
  }
}
