import {
  type Coroutine,
  complete,
  type Device,
  deferringFailure,
  type Emulation,
  messageOf,
  SinterError,
  together,
} from '@sinter/core';
import { type CudaAddon, cudaAddon, type GpuInfo, type MatmulDescription } from '@sinter/native';
import { Binaries, compileOptions } from '../caches/binaries.js';
import { cachesIn } from '../caches/disk-cache.js';
import { CudaDevice, type OpenedGpu } from '../device.js';
import { resultOf } from '../jobs.js';
import { compileFirstCheck } from '../self-check/self-check.js';
import { type Capabilities, capabilitiesOf } from './capabilities.js';
import {
  acceptLibraries,
  loadDriver,
  type OpenLibraries,
  openDriver,
  openLibraries,
  settleLibraries,
  startDriver,
} from './libraries.js';

export interface CudaOptions {
  /** Among the GPUs that `CUDA_VISIBLE_DEVICES` leaves. */
  readonly index: number;
  readonly cacheDir: string;
  readonly libraryPath: string;
  /** With false, cuDNN is not opened until `configure` asks for it. */
  readonly cudnn?: boolean;
  /** With false, nothing is checked against the reference device. */
  readonly selfCheck?: boolean;
  readonly emulate?: readonly Emulation[];
}

/** The oldest compute capability that CUDA 13 compiles for. */
const MIN_ARCHITECTURE = 75;

// NVRTC and cuBLASLt each take far longer over their first request than over later ones. They are given these to start
// on, and nobody waits for the results.
const FIRST_KERNEL = 'extern "C" __global__ void run() {}';
const FIRST_MATMUL: MatmulDescription = {
  ...{ m: 256, n: 256, k: 256, batch: 1, strideA: 0, strideB: 0, transposeA: true, transposeB: false },
  ...{ typeA: 'float32', typeB: 'float32', dtype: 'float32', tf32: false, bias: false, residual: false, relu: false },
  ...{ workspaceLimit: 0, choices: 1 },
};
let hasStartedNvrtc = false;

function startNvrtc(addon: CudaAddon, version: number): void {
  // From release 12.9 it would answer from the driver's cache, without starting.
  const uncached = version >= 12090 ? ['--no-cache'] : [];
  if (!hasStartedNvrtc) addon.compile(FIRST_KERNEL, [...compileOptions(`sm_${MIN_ARCHITECTURE}`), ...uncached]);
  hasStartedNvrtc = true;
}

/** The GPUs that can be seen, which are none without a driver. It opens no other library. */
export function listGpus(): GpuInfo[] {
  try {
    const addon = cudaAddon();
    complete(openDriver(addon));
    return Array.from({ length: addon.countGpus() }, (_, index) => addon.describeGpu(index));
  } catch {
    return [];
  }
}

/** Some drivers claim to have pools, and then cannot make one. */
function* openContext(addon: CudaAddon, index: number, info: Capabilities): Coroutine<OpenedGpu> {
  try {
    return { info, context: yield* resultOf(addon, addon.openContext(index, info)) };
  } catch (error) {
    if (!messageOf(error).startsWith('creating a memory pool')) throw error;
    return yield* openContext(addon, index, { ...info, pools: false });
  }
}

function* describeGpu(addon: CudaAddon, index: number, emulate?: readonly Emulation[]): Coroutine<Capabilities> {
  yield* startDriver(addon);
  const count = addon.countGpus();
  if (index >= count) throw new Error(`there is no GPU ${index}: ${count} can be seen. Check CUDA_VISIBLE_DEVICES.`);
  const info = capabilitiesOf(addon.describeGpu(index), emulate);
  if (info.architecture < MIN_ARCHITECTURE)
    throw new Error(`${info.name} is too old: compute capability 7.5 is needed.`);
  return info;
}

/** Opens a GPU and the libraries side by side, or throws a `NO_GPU` error that gives the cause and the cure. */
export function* openCudaDevice({
  index,
  cacheDir,
  libraryPath,
  cudnn = true,
  emulate,
  selfCheck = true,
}: CudaOptions): Coroutine<Device> {
  try {
    const addon = cudaAddon();
    const disk = cachesIn(cacheDir);
    const driver = yield* loadDriver(addon);
    // Choosing them sets a variable of the environment, so it goes before the jobs.
    yield* deferringFailure(settleLibraries(addon, driver, libraryPath));
    function* openGpu(): Coroutine<OpenedGpu> {
      return yield* openContext(addon, index, yield* describeGpu(addon, index, emulate));
    }
    // The context takes longer than the libraries, which leaves time to compile.
    function* openAndCompile(): Coroutine<OpenLibraries> {
      const open = yield* openLibraries(addon, driver, libraryPath, cudnn, (version) => startNvrtc(addon, version));
      const info = yield* describeGpu(addon, index, emulate);
      if (selfCheck) yield* compileFirstCheck(new Binaries(addon, info, open.versions.nvrtc, disk.kernels));
      return open;
    }
    const [libraries, opened] = (yield* together<unknown>([deferringFailure(openAndCompile()), openGpu()])) as [
      () => OpenLibraries,
      OpenedGpu,
    ];
    const withCudnn = () => acceptLibraries(addon, complete(openLibraries(addon, driver, libraryPath)));
    const device = new CudaDevice(
      addon,
      opened,
      acceptLibraries(addon, libraries()),
      disk,
      cudnn ? undefined : withCudnn,
    );
    addon.planMatmul(device.context.gpu.handle, { ...FIRST_MATMUL, tf32: opened.info.tf32 });
    if (selfCheck) yield* device.checkItself();
    return device;
  } catch (cause) {
    throw cause instanceof SinterError ? cause : new SinterError('NO_GPU', messageOf(cause), { cause });
  }
}
