import { float8Of, isByteContraction, type Value } from '@sinter/core';
import type { CudaAddon, GpuHandle } from '@sinter/native';
import type { Capabilities } from './discovery/capabilities.js';
import type { Versions } from './discovery/libraries.js';

/** One open GPU, and the addon that reaches it. */
export interface Gpu {
  readonly addon: CudaAddon;
  readonly handle: GpuHandle;
  readonly info: Capabilities;
  /** It gains cuDNN's when that is opened later. */
  versions: Versions;
  /** What has failed here: parts of the self-check, whole libraries, and candidates, by name. */
  readonly leftOut: Set<string>;
  /** Whether work is marked with NVTX ranges. */
  nvtx: boolean;
}

export const usesCudnn = ({ versions, leftOut }: Gpu): boolean => versions.cudnn !== undefined && !leftOut.has('cuDNN');

/** NVRTC knows a warp's FP8 instruction from release 12.4. */
export const hasFloat8Kernel = ({ info, versions, leftOut }: Gpu): boolean =>
  info.fp8 && versions.nvrtc >= 12040 && !leftOut.has('8-bit kernel');

export function hasGemmKernel(gpu: Gpu, contraction: Value): boolean {
  if (float8Of(contraction)) return hasFloat8Kernel(gpu);
  return !isByteContraction(contraction) || !gpu.leftOut.has('8-bit kernel');
}

/** It needs the Tensor Core instructions that came with TF32. */
export const hasTiledKernel = ({ info, leftOut }: Gpu): boolean => info.tf32 && !leftOut.has('tiled convolution');
