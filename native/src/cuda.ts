// The interface of the CUDA addon (native/cuda). It makes no decisions, and every failure is a JavaScript error.

import { loadAddon } from './addon.js';
import type { CollectiveBindings } from './collectives.js';
import type { ContextHandle, DownloadHandle, GpuHandle } from './cuda-handles.js';
import type { JobBindings, JobHandle } from './cuda-jobs.js';
import type { PageBindings } from './cuda-pages.js';
import type { PlanBindings } from './cuda-plans.js';
import type { SequenceBindings } from './cuda-sequences.js';

/** A `support` library is one that another will look up by name. */
export type LibraryKind = 'driver' | 'cudart' | 'nvrtc' | 'cublasLt' | 'cudnn' | 'support';

export interface GpuInfo {
  readonly name: string;
  /** The compute capability, as 90 for 9.0. */
  readonly architecture: number;
  readonly memory: number;
  readonly multiprocessors: number;
  readonly threadsPerMultiprocessor: number;
  readonly sharedMemoryPerMultiprocessor: number;
  /** The most bytes that a kernel may opt in to. */
  readonly sharedMemoryPerBlock: number;
  readonly l2Cache: number;
  /** Whether the driver has stream-ordered memory pools for it. Virtual GPUs often have none. */
  readonly pools: boolean;
  /** Whether its memory is the system's. */
  readonly integrated: boolean;
  /** Whether Windows runs it as a compute card, apart from the display driver. */
  readonly tcc: boolean;
}

export interface ContextOptions {
  /** Without pools, `allocate` asks the driver each time, and `free` waits for the GPU. */
  readonly pools: boolean;
  /** Whether copies ask for pinned memory. They do without it if it is refused. */
  readonly pinned: boolean;
}

/** Each hears in order of the ends of its calls: `mark`, `uploadAndMark` and `downloadAndMark`. */
export type Listeners = Readonly<Record<'marks' | 'uploads' | 'downloads', (error: string | undefined) => void>>;

export interface CudaAddon extends CollectiveBindings, JobBindings, PageBindings, PlanBindings, SequenceBindings {
  /** Gives the library's version, or 0. Each kind is opened once for the process; later calls change nothing. */
  openLibrary(kind: LibraryKind, path: string): JobHandle<number>;
  /** Starts the driver once it is open. No GPU can be counted or opened until this is done. */
  startDriver(): JobHandle<undefined>;
  /** Names the CUDA runtime that cuDNN's front end is to use. It sets an environment variable, so it goes before jobs. */
  preferCudart(path: string): void;
  /** The CUDA that the open cuDNN was built for, as 13000 for 13.0. It needs no GPU. */
  cudnnCudaVersion(): number;
  countGpus(): number;
  describeGpu(index: number): GpuInfo;
  /** The compute capabilities that the open NVRTC compiles for. */
  compilerArchitectures(): number[];
  /** It needs no GPU. The result is machine code, PTX for a virtual architecture, or the compiler's complaint. */
  compile(source: string, options: readonly string[]): JobHandle<Uint8Array | string>;
  openContext(index: number, options: ContextOptions): JobHandle<ContextHandle>;
  openGpu(context: ContextHandle, listeners: Listeners): GpuHandle;

  /** Gives an address, or 0 if the GPU has too little memory. */
  allocate(gpu: GpuHandle, bytes: number): number;
  free(gpu: GpuHandle, address: number): void;
  /** Waits, then gives the driver what is unused of the process's pool, but for `keep` bytes. */
  trim(gpu: GpuHandle, keep: number): void;
  /** The size of the pool, which all threads share. */
  reserved(gpu: GpuHandle): number;
  /** The bytes that the driver has left. */
  available(gpu: GpuHandle): number;
  upload(gpu: GpuHandle, address: number, data: Uint8Array): void;
  /**
   * Copies on another thread and stream, after the queued work unless the memory `isIdle`. `data` must stay alive and
   * unchanged until its end is heard.
   */
  uploadAndMark(gpu: GpuHandle, address: number, data: Uint8Array, isIdle: boolean): void;
  /** Whether another thread can write to an array. None can on Windows, or to a buffer that is resizable. */
  canShare(array: Uint8Array): boolean;
  /** As `uploadAndMark`, after the queued work, to such an array. Later work must leave the memory alone until then. */
  downloadAndMark(gpu: GpuHandle, address: number, into: Uint8Array): void;
  beginDownload(gpu: GpuHandle, address: number, bytes: number, ...more: number[]): DownloadHandle;
  isDownloadDone(gpu: GpuHandle, download: DownloadHandle): boolean;
  /** Blocks unless the GPU has passed the download. What `into` has no room for goes to `rest`. */
  finishDownload(gpu: GpuHandle, download: DownloadHandle, into: Uint8Array, rest?: Uint8Array): void;
  /** Whether the driver has refused the process any pinned memory. */
  wasRefusedPinning(): boolean;
  synchronize(gpu: GpuHandle): void;
  /** Throws if the GPU has had a fatal error. It does not wait. */
  checkGpu(gpu: GpuHandle): void;
  mark(gpu: GpuHandle): void;

  /** Opens an NVTX range on this thread. */
  pushRange(name: string): void;
  popRange(): void;
}

/** The addon loads on any machine: it opens no NVIDIA library until it is told to. */
export const cudaAddon = (): CudaAddon => loadAddon<CudaAddon>('sinter_cuda');
