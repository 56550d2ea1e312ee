import type { Coroutine } from '@sinter/core';
import type { ReplayHandle, Timing } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { type Launch, PackedLaunches } from '../launches.js';

/** A precise timing repeats its launches for about this long, within a limit. */
const TIMING_MILLISECONDS = 0.5;
const MAX_REPEATS = 16;
/** It is of this many runs. The first does not count, and keeps the GPU busy while the others are queued. */
export const PRECISE_RUNS = 3;

/** Another thread's libraries can spoil a capture. */
const CAPTURE_ATTEMPTS = 3;

/**
 * Times launches, which must give the same result however often they run. They are timed inside a CUDA graph, because a
 * launch from the host takes longer than a small kernel.
 */
export class Stopwatch {
  repeats = 0;
  private readonly launches: PackedLaunches;
  private replay: ReplayHandle | undefined;

  constructor(
    private readonly gpu: Gpu,
    launches: readonly Launch[],
    private readonly addresses: ArrayLike<number>,
  ) {
    this.launches = new PackedLaunches(gpu, launches);
  }

  /** Makes a run that many passes through the launches. */
  *capture(repeats: number): Coroutine<void> {
    if (repeats === this.repeats) return;
    this.dispose();
    for (let attempt = 1; !this.replay; attempt++) {
      try {
        this.replay = yield* this.launches.capture(this.addresses, repeats);
      } catch (error) {
        if (attempt === CAPTURE_ATTEMPTS) throw error;
      }
    }
    this.repeats = repeats;
  }

  /** Queues runs. Once the GPU has done them, the function that it gives has their times for one pass. */
  queue(runs: number): () => Timing {
    const { addon, handle } = this.gpu;
    const [timing, { repeats }] = [addon.timeReplay(handle, this.replay as ReplayHandle, runs), this];
    return () => {
      const { runs, queuing } = addon.readTiming(handle, timing);
      return { runs: runs.map((milliseconds) => milliseconds / repeats), queuing };
    };
  }

  dispose(): void {
    if (this.replay) this.gpu.addon.releaseReplay(this.gpu.handle, this.replay);
    this.replay = undefined;
    this.repeats = 0;
  }
}

/** The passes that make a run long enough to be timed precisely. */
export const repeatsFor = (milliseconds: number): number =>
  Math.max(1, Math.min(MAX_REPEATS, Math.floor(TIMING_MILLISECONDS / milliseconds)));

/** The time of one pass, from a timing of `PRECISE_RUNS`. */
export const preciseTime = ({ runs }: Timing): number => Math.min(...runs.slice(1));
