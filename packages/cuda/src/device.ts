import {
  type Binding,
  type Coroutine,
  type Device,
  type DeviceBuffer,
  type DeviceSettings,
  deferringFailure,
  type Executable,
  type FlatGraph,
  type FusedKind,
  type GeneralProgram,
  isContraction,
  type MemoryBudget,
  type MemoryReport,
  type Precision,
  type Program,
  type Riders,
  type Target,
  targetWith,
  together,
} from '@sinter/core';
import type { ContextHandle, CudaAddon } from '@sinter/native';
import type { DiskCache, DiskCaches } from './caches/disk-cache.js';
import { KernelCache } from './caches/kernel-cache.js';
import type { DeviceContext } from './device-context.js';
import { type Capabilities, precisionsOf, usableMemory } from './discovery/capabilities.js';
import { errataFor } from './discovery/errata.js';
import { cudaVersionText, libraryVersionText, type Versions } from './discovery/libraries.js';
import { LowMemoryExecutable } from './exact/low-memory-executable.js';
import { GeneralExecutable } from './general/executable.js';
import { type Gpu, hasFloat8Kernel, usesCudnn } from './gpu.js';
import { Health } from './health.js';
import { download } from './memory/downloads.js';
import { type GpuBuffer, Pool } from './memory/pool.js';
import { Transfers, Waiting } from './memory/transfers.js';
import { SelfCheck } from './self-check/self-check.js';
import { Chooser } from './tuning/chooser.js';
import { Tuner } from './tuning/tuner.js';
import { warnOnce } from './warnings.js';

function describe({ info, versions: { nvrtc, cublasLt, cudnn } }: Gpu): string {
  const libraries = `cuBLASLt ${libraryVersionText(cublasLt)}, ${cudnn ? `cuDNN ${libraryVersionText(cudnn)}` : 'no cuDNN'}`;
  return `${info.name} (CUDA ${cudaVersionText(nvrtc)}, ${libraries})`;
}

export const addressOf = (buffer: DeviceBuffer): number => (buffer as GpuBuffer).address;

/** A GPU whose context has been opened. */
export interface OpenedGpu {
  readonly context: ContextHandle;
  readonly info: Capabilities;
}

export class CudaDevice implements Device {
  readonly kind = 'cuda';
  readonly context: DeviceContext;
  readonly budget: MemoryBudget;
  readonly precisions: readonly Precision[];
  /** It is absent until `checkItself`. */
  selfCheck: SelfCheck | undefined;
  private readonly health: Health;
  private readonly checks: DiskCache;
  private applied: Partial<DeviceSettings> = {};
  private readonly transfers: Transfers;

  /** `openCudnn` is given when `versions` lacks cuDNN on purpose. */
  constructor(
    addon: CudaAddon,
    { context, info }: OpenedGpu,
    versions: Versions,
    disk: DiskCaches,
    private openCudnn?: () => Versions,
  ) {
    const waiting = new Waiting();
    const handle = addon.openGpu(context, waiting.listeners);
    this.health = new Health(addon, handle);
    const gpu = { addon: this.health.addon, handle, info, versions, leftOut: new Set<string>(), nvtx: false };
    const barred = errataFor(info.architecture, versions).flatMap(({ barredAlgorithms = [] }) => barredAlgorithms);
    addon.avoidMatmulAlgorithms(handle, barred);
    const pool = new Pool(gpu);
    const kernels = new KernelCache(gpu, disk.kernels);
    const tuner = new Tuner({ gpu, pool, kernels });
    const chooser = new Chooser(gpu, kernels, tuner, disk.tuning);
    this.context = { gpu, pool, kernels, tuner, chooser };
    this.budget = pool.budget;
    this.checks = disk.checks;
    this.transfers = new Transfers(gpu, pool, this.health, waiting);
    this.precisions = precisionsOf(info);
  }

  get description(): string {
    return describe(this.context.gpu);
  }

  get target(): Target {
    const { gpu } = this.context;
    const { info, leftOut } = gpu;
    const fused: FusedKind[] = usesCudnn(gpu) ? ['lstm'] : [];
    if (!leftOut.has('fused attention')) fused.push('scores', info.tf32 && info.bf16 ? 'attend' : 'attendInFloat16');
    if (fused.includes('lstm') && fused.includes('attend')) fused.push('attentionGradient');
    return { ...targetWith(fused), float8: hasFloat8Kernel(gpu) };
  }

  /** From now on nothing is trusted until it is checked. It throws `NO_GPU` if generated kernels are wrong. */
  *checkItself(): Coroutine<void> {
    this.selfCheck = new SelfCheck(this, this.checks);
    yield* this.selfCheck.open();
  }

  allocate(bytes: number, forUpload = false): DeviceBuffer {
    const { pool } = this.context;
    this.health.check();
    return this.budget.retryOnOutOfMemory(() => (forUpload ? pool.allocateForUpload(bytes) : pool.allocate(bytes)));
  }

  free(buffer: DeviceBuffer): void {
    this.context.pool.free(buffer as GpuBuffer);
  }

  upload(buffer: DeviceBuffer, data: Uint8Array): void {
    const { addon, handle } = this.context.gpu;
    addon.upload(handle, addressOf(buffer), data);
  }

  uploadAsync(buffer: DeviceBuffer, data: Uint8Array): Promise<void> {
    return this.transfers.upload(buffer as GpuBuffer, data);
  }

  download(buffer: DeviceBuffer, into: Uint8Array, offset = 0): void {
    download(this.context.gpu, addressOf(buffer) + offset, into);
  }

  downloadAsync(buffer: DeviceBuffer, into: Uint8Array, riders?: Riders): Promise<void> {
    return this.transfers.downloads.start(addressOf(buffer), into, riders);
  }

  copy(to: DeviceBuffer, from: DeviceBuffer, bytes: number): void {
    const { addon, handle } = this.context.gpu;
    addon.copy(handle, addressOf(to), handle, addressOf(from), bytes);
  }

  tailOf(buffer: DeviceBuffer, offset: number): GpuBuffer {
    return { capacity: buffer.capacity - offset, address: addressOf(buffer) + offset };
  }

  *load(program: Program): Coroutine<Executable> {
    this.health.check();
    this.warnOfSlowTypes(program.steps);
    return yield* this.checked(program, false, () => LowMemoryExecutable.load(this.context, program));
  }

  loadGeneral(program: GeneralProgram, example: Binding): Coroutine<Executable> {
    this.health.check();
    this.warnOfSlowTypes(program.steps);
    return this.checked(program, true, () => GeneralExecutable.load(this.context, program, example));
  }

  synchronize(): void {
    const { addon, handle } = this.context.gpu;
    addon.synchronize(handle);
  }

  finished(): Promise<void> {
    return this.transfers.finished();
  }

  memory(): MemoryReport {
    return this.budget.report(this.context.pool.reserved);
  }

  trim(): void {
    this.context.pool.trim();
  }

  configure({ memoryLimit, allocation, nvtx, cudnn }: DeviceSettings & { readonly cudnn: boolean }): void {
    const { gpu, pool } = this.context;
    if (memoryLimit !== this.applied.memoryLimit || allocation !== this.applied.allocation) {
      const share = typeof memoryLimit === 'string' ? usableMemory(gpu.info) / gpu.info.memory : 1;
      pool.setLimit(Math.floor(share * this.budget.bytesIn(memoryLimit)), allocation === 'at-once');
      this.applied = { memoryLimit, allocation };
    }
    gpu.nvtx = nvtx;
    if (!cudnn || !this.openCudnn) return;
    gpu.versions = this.openCudnn();
    this.openCudnn = undefined;
  }

  /** Loads a program beside the self-checks that it needs, and again if they leave something out. */
  private *checked(
    program: Pick<Program, 'steps' | 'policy'>,
    general: boolean,
    load: () => Coroutine<Executable>,
  ): Coroutine<Executable> {
    const { selfCheck, context } = this;
    if (!selfCheck) return yield* load();
    const { size } = context.gpu.leftOut;
    const unchecked: { executable?: Executable } = {};
    function* loadUnchecked(): Coroutine<void> {
      unchecked.executable = yield* load();
    }
    try {
      const [outcome] = (yield* together<unknown>([
        deferringFailure(loadUnchecked()),
        selfCheck.before(program, general),
      ])) as [() => void];
      if (context.gpu.leftOut.size !== size) return yield* this.checked(program, general, load);
      outcome();
      const { executable } = unchecked;
      unchecked.executable = undefined;
      return executable as Executable;
    } finally {
      unchecked.executable?.dispose();
    }
  }

  private warnOfSlowTypes(steps: Program['steps']): void {
    const { gpu } = this.context;
    if (gpu.info.bf16) return;
    const multipliesBf16 = ({ nodes }: FlatGraph): boolean =>
      nodes.some(({ op, inputs }) => isContraction(op) && nodes[inputs[0]].dtype === 'bfloat16');
    if (!steps.some(({ body }) => multipliesBf16(body))) return;
    const warning = `${gpu.info.name} has no Tensor Cores for bfloat16, which is slower on it than float32. Use float16.`;
    warnOnce(gpu, 'SINTER_NO_BF16', warning);
  }
}
