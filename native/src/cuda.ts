// The interface of the CUDA addon (native/cuda). It makes no decisions, and every failure is a JavaScript error.

import { loadAddon } from './addon.js';

declare const brand: unique symbol;

/** An opaque object of the addon's, freed when it is collected. */
interface Handle<Name> {
  readonly [brand]: Name;
}

/** One GPU's stream and memory pool. */
export type GpuHandle = Handle<'gpu'>;
/** A loaded kernel, or a library's plan. */
export type TaskHandle = Handle<'task'>;
/** The ways in which a library offers to compute one operation, best guess first. */
export type ChoicesHandle = Handle<'choices'>;
export type ReplayHandle = Handle<'replay'>;
export type DownloadHandle = Handle<'download'>;

/** A `support` library is one that another will look up by name. */
export type LibraryKind = 'driver' | 'cudart' | 'nvrtc' | 'cublasLt' | 'cudnn' | 'support';

export interface GpuInfo {
  readonly name: string;
  /** The compute capability, as 90 for 9.0. */
  readonly architecture: number;
  readonly memory: number;
}

export interface Launch {
  readonly task: TaskHandle;
  /** Positions in a run's table of addresses. */
  readonly slots: readonly number[];
  /** For a kernel: its threads, and the integers that follow the addresses among its arguments. */
  readonly grid?: { readonly blocks: number; readonly threads: number; readonly sizes: readonly number[] };
}

/**
 * D = relu(op(A) · op(B) + C + bias), column-major and densely packed. Its addresses are A, B, then the bias and C if
 * it has them, then D and the workspace.
 */
export interface MatmulDescription {
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly batch: number;
  readonly transposeA: boolean;
  readonly transposeB: boolean;
  readonly strideA: number;
  readonly strideB: number;
  /** Of every matrix, except that int8 operands give int32. */
  readonly dtype: string;
  readonly tf32: boolean;
  readonly bias: boolean;
  readonly residual: boolean;
  readonly relu: boolean;
  readonly workspaceLimit: number;
  /** The most algorithms to list. */
  readonly choices: number;
}

export interface CudnnTensor {
  readonly sizes: readonly number[];
  readonly strides: readonly number[];
  readonly dtype: string;
}

export interface CudnnOperation {
  readonly kind: 'conv' | 'convData' | 'convFilter' | 'add' | 'relu';
  /** Positions among the graph's inputs followed by the outputs of earlier operations. */
  readonly inputs: readonly number[];
  readonly output: CudnnTensor;
  readonly sliding?: Readonly<Record<'strides' | 'dilations' | 'before' | 'after', readonly number[]>>;
  readonly ceiling?: number;
}

/** Its addresses are the inputs, the last operation's output, and the workspace. */
export interface CudnnGraphDescription {
  readonly inputs: readonly CudnnTensor[];
  readonly operations: readonly CudnnOperation[];
  readonly computeType: string;
}

/** A float32 layer of cuDNN's C API. native/cuda/cudnn_layers.h gives each one's addresses. */
export type CudnnLayer =
  | ({ readonly kind: 'pooling' } & Readonly<
      Record<'input' | 'output', CudnnTensor> & Record<'window' | 'strides' | 'pads', readonly number[]>
    >)
  | ({ readonly kind: 'lrn'; readonly tensor: CudnnTensor } & Readonly<
      Record<'window' | 'alpha' | 'beta' | 'bias', number>
    >)
  | { readonly kind: 'batchNorm'; readonly tensor: CudnnTensor }
  | ({ readonly kind: 'lstm'; readonly tf32: boolean } & Readonly<
      Record<'time' | 'batch' | 'features' | 'units', number>
    >);

/** `compiles` marks an engine that runs NVRTC when it is built. */
export type ChoiceNote =
  'tensorCore' | 'narrowsInputs' | 'narrowSums' | 'fft' | 'winograd' | 'nondeterministic' | 'compiles';

export interface Choice {
  readonly name: string;
  readonly notes: readonly ChoiceNote[];
}

export interface CudaAddon {
  /** Gives the library's version, or 0. Each kind is opened once for the process; later calls change nothing. */
  openLibrary(kind: LibraryKind, path: string): number;
  countGpus(): number;
  describeGpu(index: number): GpuInfo;
  /** Compiles side by side, with no GPU. Each result is machine code, or the compiler's complaint. */
  compile(sources: readonly string[], options: readonly string[]): (Uint8Array | string)[];
  /** `listener` hears of each `mark`, in order, once the GPU has passed it. */
  openGpu(index: number, listener: (error: string | undefined) => void): GpuHandle;

  /** Gives an address, or 0 if the GPU has too little memory. */
  allocate(gpu: GpuHandle, bytes: number): number;
  free(gpu: GpuHandle, address: number): void;
  trim(gpu: GpuHandle): void;
  reserved(gpu: GpuHandle): number;
  upload(gpu: GpuHandle, address: number, data: Uint8Array): void;
  /** Copies on another thread, then counts as a `mark`. `data` must stay alive and unchanged until that is heard. */
  uploadAndMark(gpu: GpuHandle, address: number, data: Uint8Array): void;
  beginDownload(gpu: GpuHandle, address: number, bytes: number): DownloadHandle;
  /** Blocks unless the GPU has passed the download. */
  finishDownload(gpu: GpuHandle, download: DownloadHandle, into: Uint8Array): void;
  synchronize(gpu: GpuHandle): void;
  mark(gpu: GpuHandle): void;

  /** The entry point is called `run`, and takes `count` 64-bit arguments. */
  loadKernel(gpu: GpuHandle, binary: Uint8Array, count: number): TaskHandle;
  planMatmul(gpu: GpuHandle, matmul: MatmulDescription): ChoicesHandle;
  planCudnnGraph(gpu: GpuHandle, graph: CudnnGraphDescription): ChoicesHandle;
  planLayer(gpu: GpuHandle, layer: CudnnLayer): TaskHandle;
  listChoices(gpu: GpuHandle, choices: ChoicesHandle): Choice[];
  /** Gives nothing if the choice turns out not to support the operation. */
  buildChoice(gpu: GpuHandle, choices: ChoicesHandle, index: number): TaskHandle | undefined;
  workspaceOf(task: TaskHandle): number;

  /** Queues the launches one by one. */
  run(gpu: GpuHandle, launches: readonly Launch[], addresses: Float64Array): void;
  /** Records the launches, `repeats` times over, as a CUDA graph. Nothing runs. */
  capture(gpu: GpuHandle, launches: readonly Launch[], addresses: Float64Array, repeats: number): ReplayHandle;
  replay(gpu: GpuHandle, replay: ReplayHandle): void;
  /** Replays a few times, and gives the GPU's milliseconds for one. */
  timeReplay(gpu: GpuHandle, replay: ReplayHandle): number;
  releaseReplay(gpu: GpuHandle, replay: ReplayHandle): void;
}

/** The addon loads on any machine: it opens no NVIDIA library until it is told to. */
export const cudaAddon = (): CudaAddon => loadAddon<CudaAddon>('sinter_cuda');
