// Kernels, and sequences of launches.
//
// A sequence is a list of tasks and a flat array of words. Each launch is, in words: its task's index, its blocks, its
// threads, the count of its arguments, and those arguments, addresses first. A library's task ignores the blocks and
// the threads. A kernel with no blocks is skipped.

import type { EventHandle, GpuHandle, ReplayHandle, TaskHandle, TimingHandle } from './cuda-handles.js';
import type { JobHandle } from './cuda-jobs.js';

/** In milliseconds. */
export interface Timing {
  /** The GPU's time for each run. */
  readonly runs: readonly number[];
  /** The host's time for queuing them. An idle GPU waits for the host, so the runs may include up to this much. */
  readonly queuing: number;
}

export interface SequenceBindings {
  /** The entry point is called `run`, and takes `count` 64-bit arguments. A block has `sharedBytes` of dynamic shared memory. */
  loadKernel(gpu: GpuHandle, binary: Uint8Array, count: number, sharedBytes?: number): JobHandle<TaskHandle>;
  /**
   * Queues the launches one by one. `labels` has the name of each one's NVTX range, or '' for none. If one is refused, the
   * error's `launch` is its position, and only those before it are queued.
   */
  run(gpu: GpuHandle, tasks: readonly TaskHandle[], words: Float64Array, labels?: readonly string[]): void;
  /**
   * Records the launches, `repeats` times over, as a CUDA graph. Nothing runs. For each launch, `dependencies` has 1 if
   * it is a programmatic dependent launch and otherwise 0, then the count of the earlier launches that it waits for,
   * and their positions. With a count of −1 it waits for the one before it.
   */
  capture(
    gpu: GpuHandle,
    tasks: readonly TaskHandle[],
    words: Float64Array,
    dependencies: Float64Array,
    repeats: number,
    labels?: readonly string[],
  ): JobHandle<ReplayHandle>;
  replay(gpu: GpuHandle, replay: ReplayHandle): void;
  releaseReplay(gpu: GpuHandle, replay: ReplayHandle): void;

  /** Queues `runs` replays between events, and does not wait. */
  timeReplay(gpu: GpuHandle, replay: ReplayHandle, runs: number): TimingHandle;
  /** The GPU must have finished the runs. */
  readTiming(gpu: GpuHandle, timing: TimingHandle): Timing;
  /** Marks the end of the work queued so far. Unlike `mark`, it keeps no process alive. */
  recordEvent(gpu: GpuHandle): EventHandle;
  isEventDone(gpu: GpuHandle, event: EventHandle): boolean;
  waitForEvent(gpu: GpuHandle, event: EventHandle): void;
}
