import { type Device, messageOf, SinterError } from '@sinter/core';
import { cudaAddon, type GpuInfo } from '@sinter/native';
import { CudaDevice } from './device.js';
import { openDriver, openLibraries } from './libraries.js';

export * from './collectives.js';
export { cachesIn } from './disk-cache.js';
export * from './installation.js';

export interface CudaOptions {
  /** Among the GPUs that `CUDA_VISIBLE_DEVICES` leaves. */
  readonly index: number;
  readonly cacheDir: string;
  readonly libraryPath: string;
  /** With false, cuDNN is not opened until `configure` asks for it. */
  readonly cudnn?: boolean;
}

/** The oldest compute capability that CUDA 13 compiles for. */
const LEAST_ARCHITECTURE = 75;

/** The GPUs that can be seen, which are none without a driver. It opens no other library. */
export function listGpus(): GpuInfo[] {
  try {
    const addon = cudaAddon();
    openDriver(addon);
    return Array.from({ length: addon.countGpus() }, (_, index) => addon.describeGpu(index));
  } catch {
    return [];
  }
}

/** Opens a GPU, or throws a `NO_GPU` error that gives the cause and the cure. */
export function openCudaDevice({ index, cacheDir, libraryPath, cudnn = true }: CudaOptions): Device {
  try {
    const addon = cudaAddon();
    const driver = openDriver(addon);
    const count = addon.countGpus();
    if (index >= count) throw new Error(`there is no GPU ${index}: ${count} can be seen. Check CUDA_VISIBLE_DEVICES.`);
    const { name, architecture } = addon.describeGpu(index);
    if (architecture < LEAST_ARCHITECTURE) throw new Error(`${name} is too old: compute capability 7.5 is needed.`);
    const open = (withCudnn = true) => openLibraries(addon, driver, libraryPath, withCudnn);
    return new CudaDevice(addon, index, open(cudnn), cacheDir, cudnn ? undefined : open);
  } catch (cause) {
    throw cause instanceof SinterError ? cause : new SinterError('NO_GPU', messageOf(cause), { cause });
  }
}
