// Kernels, and sequences of launches.

import type { GpuHandle, ReplayHandle, TaskHandle } from './cuda-handles.js';

export interface Launch {
  readonly task: TaskHandle;
  /** Positions in a run's table of addresses. */
  readonly slots: readonly number[];
  /** For a kernel. */
  readonly grid?: {
    readonly blocks: number;
    readonly threads: number;
    /** The integers that follow the addresses among its arguments. */
    readonly sizes: readonly number[];
    /** In a CUDA graph, it may start before the launch that it waits for has ended: the kernel itself waits. */
    readonly early?: boolean;
    /** More blocks than `blocks` would do no harm. This is for the caller's own use. */
    readonly guarded?: boolean;
  };
  /** The earlier launches that it waits for in a CUDA graph. Without this, it waits for the one before it. */
  readonly after?: readonly number[];
  /** The name of its NVTX range. */
  readonly label?: string;
}

export interface SequenceBindings {
  /** The entry point is called `run`, and takes `count` 64-bit arguments. */
  loadKernel(gpu: GpuHandle, binary: Uint8Array, count: number): TaskHandle;
  /** Queues the launches one by one. */
  run(gpu: GpuHandle, launches: readonly Launch[], addresses: Float64Array): void;
  /** Records the launches, `repeats` times over, as a CUDA graph. Nothing runs. */
  capture(gpu: GpuHandle, launches: readonly Launch[], addresses: Float64Array, repeats: number): ReplayHandle;
  replay(gpu: GpuHandle, replay: ReplayHandle): void;
  /** Replays a few times, and gives the GPU's milliseconds for one. */
  timeReplay(gpu: GpuHandle, replay: ReplayHandle): number;
  releaseReplay(gpu: GpuHandle, replay: ReplayHandle): void;
}
