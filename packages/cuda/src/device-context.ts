import type { KernelCache } from './caches/kernel-cache.js';
import type { Gpu } from './gpu.js';
import type { Pool } from './memory/pool.js';
import type { Chooser } from './tuning/chooser.js';
import type { Tuner } from './tuning/tuner.js';

/** What it takes to launch work on one GPU. */
export interface Resources {
  readonly gpu: Gpu;
  readonly pool: Pool;
  readonly kernels: KernelCache;
}

/** All that the programs on one GPU share. */
export interface DeviceContext extends Resources {
  readonly chooser: Chooser;
  readonly tuner: Tuner;
}
