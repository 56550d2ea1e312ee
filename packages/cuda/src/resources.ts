import type { Gpu } from './gpu.js';
import type { KernelCache } from './kernel-cache.js';
import type { Pool } from './pool.js';

/** What it takes to launch work on one GPU. */
export interface Resources {
  readonly gpu: Gpu;
  readonly pool: Pool;
  readonly kernels: KernelCache;
}
