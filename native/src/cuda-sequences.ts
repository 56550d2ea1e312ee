// Kernels, and sequences of launches.

import type { GpuHandle, ReplayHandle, TaskHandle } from './cuda-handles.js';

export interface Launch {
  readonly task: TaskHandle;
  /** Positions in a run's table of addresses. */
  readonly slots: readonly number[];
  /** For a kernel: its threads, and the integers that follow the addresses among its arguments. */
  readonly grid?: { readonly blocks: number; readonly threads: number; readonly sizes: readonly number[] };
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
