import type { CudaAddon, GpuHandle } from '@sinter/native';
import type { Capabilities } from './capabilities.js';
import type { Versions } from './libraries.js';

/** One open GPU, and the addon that reaches it. */
export interface Gpu {
  readonly addon: CudaAddon;
  readonly handle: GpuHandle;
  readonly info: Capabilities;
  /** It gains cuDNN's when that is opened later. */
  versions: Versions;
  /** Whether work is marked with NVTX ranges. */
  nvtx: boolean;
}
