import { byteLengthOf, cast, type Graph, iota, mul, sin, type Value } from '@sinter/core';
import type { Launch } from '@sinter/native';
import type { Candidate, Family } from './candidates/candidate.js';
import type { Gpu } from './gpu.js';
import type { KernelCache } from './kernel-cache.js';
import { kernelsFor } from './kernels/index.js';
import type { GpuBuffer, Pool } from './pool.js';

/** Each timing repeats its launches for about this long, within a limit. */
const TIMING_MILLISECONDS = 0.5;
const MOST_REPEATS = 16;
/** An engine that runs NVRTC takes up to a second to build, so only the first few of a family are tried. */
const MOST_SLOW_BUILDS = 2;

export interface Timed {
  readonly candidate: Candidate;
  readonly milliseconds: number;
}

/** Times candidates. It works on buffers of its own, so it cannot disturb a user's data. */
export class Tuner {
  constructor(
    private readonly gpu: Gpu,
    private readonly pool: Pool,
    private readonly kernels: KernelCache,
  ) {}

  launchesOf({ call, kernels }: Candidate): Launch[] {
    return [...(call ? [call] : []), ...kernels.map((kernel) => this.kernels.launchOf(kernel))];
  }

  /**
   * The GPU's time for the launches, which must give the same result however often they run. They are timed inside a
   * CUDA graph, because a launch from the host takes longer than a small kernel.
   */
  time(launches: readonly Launch[], addresses: Float64Array, giveUpBeyond = Infinity): number {
    const { addon, handle } = this.gpu;
    const timeRepeated = (repeats: number): number => {
      const replay = addon.capture(handle, launches, addresses, repeats);
      try {
        return addon.timeReplay(handle, replay) / repeats;
      } finally {
        addon.releaseReplay(handle, replay);
      }
    };
    // A library may load its kernels at their first launch, which a capture does not allow.
    addon.run(handle, launches, addresses);
    const once = timeRepeated(1);
    const repeats = Math.min(MOST_REPEATS, Math.floor(TIMING_MILLISECONDS / once));
    return repeats > 1 && once < giveUpBeyond ? timeRepeated(repeats) : once;
  }

  /** The candidates that work, fastest first. */
  race(body: Graph, families: readonly Family[]): Timed[] {
    const candidates = families.flatMap((family) => buildSome(family));
    this.kernels.prepare(candidates.flatMap(({ kernels }) => kernels));
    const buffers: GpuBuffer[] = [];
    try {
      for (const value of [...body.parameters, ...body.outputs]) buffers.push(this.pool.allocate(byteLengthOf(value)));
      for (const [i, value] of body.parameters.entries()) this.fill(value, buffers[i]);
      const timed: Timed[] = [];
      for (const candidate of candidates) {
        const best = Math.min(...timed.map(({ milliseconds }) => milliseconds));
        try {
          const addresses = Float64Array.of(
            ...buffers.map(({ address }) => address),
            this.pool.arenaFor(candidate.scratch),
          );
          timed.push({ candidate, milliseconds: this.time(this.launchesOf(candidate), addresses, 0.01 + 2 * best) });
        } catch {
          // A candidate that is refused, or has no room, drops out. A failure of the GPU itself is thrown here.
          this.gpu.addon.synchronize(this.gpu.handle);
        }
      }
      return timed.sort((a, b) => a.milliseconds - b.milliseconds);
    } finally {
      for (const buffer of buffers) this.pool.free(buffer);
    }
  }

  /** Zeros draw less power than real data, and so run at other speeds. */
  private fill(value: Value, buffer: GpuBuffer): void {
    const noise = cast(mul(sin(cast(iota(value.size), 'float32')), 0.25), value.dtype);
    const [kernel] = kernelsFor({ parameters: [], outputs: [noise] }, false).kernels;
    this.gpu.addon.run(this.gpu.handle, [this.kernels.launchOf(kernel)], Float64Array.of(buffer.address));
  }
}

function buildSome({ tries, offers }: Family): Candidate[] {
  const candidates: Candidate[] = [];
  let slowBuilds = 0;
  for (const offer of tries > 0 ? offers() : []) {
    if (offer.slowToBuild && slowBuilds++ >= MOST_SLOW_BUILDS) continue;
    const candidate = offer.build();
    if (candidate && candidates.push(candidate) === tries) break;
  }
  return candidates;
}
