import { messageOf, SinterError } from '@sinter/core';
import type { CudaAddon } from '@sinter/native';
import { findCudnn, findFile, searchFolders, siblingsOf } from './library-search.js';

/** As the libraries give them: 13000 for CUDA 13.0, and 91900 for cuDNN 9.19.0. */
export interface Versions {
  readonly driver: number;
  readonly nvrtc: number;
  readonly cublasLt: number;
  /** Absent when cuDNN was not found. */
  readonly cudnn?: number;
}

const CUDA_MAJORS = [13, 12];
const CURE = "Install NVIDIA's libraries as the README describes, or set SINTER_LIBRARY_PATH.";

export function openDriver(addon: CudaAddon): number {
  try {
    return addon.openLibrary('driver', 'libcuda.so.1');
  } catch (cause) {
    const cure = "Install NVIDIA's driver and check CUDA_VISIBLE_DEVICES, or set SINTER_DEVICE=cpu.";
    throw new SinterError('NO_GPU', `no NVIDIA GPU can be used (${messageOf(cause)}). ${cure}`, { cause });
  }
}

// The libraries look one another up by name, so each one's helpers are opened by full path before it is.

export function openNvrtc(addon: CudaAddon, path: string): number {
  for (const builtins of siblingsOf(path, /^libnvrtc-builtins\.so\.\d/)) addon.openLibrary('support', builtins);
  return addon.openLibrary('nvrtc', path);
}

function openCudnn(addon: CudaAddon, path: string, cudart: string): number {
  addon.openLibrary('cudart', cudart);
  for (const part of [
    /^libcudnn_graph\.so\.9$/,
    /^libcudnn_(ops|heuristic|engines_\w+)\.so\.9$/,
    /^libcudnn_(adv|cnn)\.so\.9$/,
  ]) {
    for (const sibling of siblingsOf(path, part)) addon.openLibrary('support', sibling);
  }
  return addon.openLibrary('cudnn', path);
}

/** Opens the newest CUDA that the driver can run, and the newest cuDNN. Without cuDNN it warns, and carries on. */
export function openLibraries(addon: CudaAddon, driver: number, libraryPath: string): Versions {
  const folders = searchFolders(libraryPath);
  const searched = `looked in: ${folders.join(', ')}`;
  const usable = CUDA_MAJORS.filter((major) => 1000 * major <= driver);
  if (usable.length === 0) {
    throw new SinterError('NO_GPU', `the NVIDIA driver is too old for CUDA 12 (it has ${driver}). Update it.`);
  }
  for (const major of usable) {
    const [nvrtc, cublasLt, cudart] = ['nvrtc', 'cublasLt', 'cudart'].map((name) =>
      findFile(folders, `lib${name}.so.${major}`),
    );
    if (!nvrtc || !cublasLt || !cudart) continue;
    const versions = { driver, nvrtc: openNvrtc(addon, nvrtc), cublasLt: addon.openLibrary('cublasLt', cublasLt) };
    const cudnn = findCudnn(libraryPath, folders);
    if (cudnn) return { ...versions, cudnn: openCudnn(addon, cudnn, cudart) };
    const warning = `cuDNN 9 was not found, so convolutions will be slow (${searched}). ${CURE}`;
    process.emitWarning(warning, { code: 'SINTER_NO_CUDNN' });
    return versions;
  }
  const wanted = `NVRTC, cuBLASLt and the runtime of CUDA ${usable.join(' or ')}`;
  throw new SinterError('NO_GPU', `${wanted} were not found (${searched}). ${CURE}`);
}
