// The plans of cuBLASLt and cuDNN.

import type { ChoicesHandle, GpuHandle, TaskHandle } from './cuda-handles.js';
import type { JobHandle } from './cuda-jobs.js';

/**
 * D = relu(op(A) · op(B) + C + bias), column-major and densely packed. Its addresses are A, B, then the bias and C if
 * it has them, then D and the workspace.
 *
 * A launch may follow them with m, n, k, batch, strideA, strideB and the workspace's bytes. The task then runs its
 * algorithm on those sizes if it supports them, and otherwise the heuristic's first. It does nothing if m, n or batch
 * is 0, and k must not be.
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
  /** Dtypes, or `e4m3` or `e5m2`. */
  readonly typeA: string;
  readonly typeB: string;
  /** Of C, D and the bias. */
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
  /**
   * `attention` takes queries, keys, values and perhaps a bias, each with the axes [batch, heads, rows, columns].
   * `attentionGradient` takes the first three, the result, its gradient and the log-sum-exp, and has three outputs.
   */
  readonly kind: 'conv' | 'convData' | 'convFilter' | 'attention' | 'attentionGradient' | 'add' | 'relu';
  /** Positions among the graph's inputs followed by the outputs of earlier operations. */
  readonly inputs: readonly number[];
  readonly outputs: readonly CudnnTensor[];
  readonly sliding?: Readonly<Record<'strides' | 'dilations' | 'before' | 'after', readonly number[]>>;
  readonly ceiling?: number;
  readonly scale?: number;
  /** The corner of the scores from which a causal mask's diagonal runs. */
  readonly causal?: 'none' | 'topLeft' | 'bottomRight';
}

/** Its addresses are the inputs, the last operation's outputs, and the workspace. */
export interface CudnnGraphDescription {
  readonly inputs: readonly CudnnTensor[];
  readonly operations: readonly CudnnOperation[];
  readonly computeType: string;
  /** The lists of engines to join: cuDNN's modes A, B and fallback. */
  readonly heuristics: readonly ('quick' | 'fallback')[];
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

export interface Choices {
  readonly handle: ChoicesHandle;
  readonly list: readonly Choice[];
  /** cuDNN's words, if it lists nothing. */
  readonly refusal?: string;
}

export interface PlanBindings {
  /** Has every later search of cuBLASLt pass over the algorithms with these ids. */
  avoidMatmulAlgorithms(gpu: GpuHandle, ids: readonly number[]): void;
  planMatmul(gpu: GpuHandle, matmul: MatmulDescription): JobHandle<Choices>;
  planCudnnGraph(gpu: GpuHandle, graph: CudnnGraphDescription): JobHandle<Choices>;
  planLayer(gpu: GpuHandle, layer: CudnnLayer): JobHandle<TaskHandle>;
  /** Builds a choice and loads its kernels, or gives nothing if it does not support the operation after all. */
  buildChoice(gpu: GpuHandle, choices: ChoicesHandle, index: number): JobHandle<TaskHandle | undefined>;
  workspaceOf(task: TaskHandle): number;
}
