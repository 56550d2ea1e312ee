import { type Device, SinterError } from '@sinter/core';

export function openCudaDevice(options: { index: number; cacheDir: string; libraryPath: string }): Device {
  throw new SinterError('NO_GPU', `GPU ${options.index} cannot be opened: the CUDA device is not built yet`);
}
