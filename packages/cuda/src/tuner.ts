import { describeStep, flatten, type Graph } from '@sinter/core';
import type { Launch } from '@sinter/native';
import type { Candidate, Family } from './candidates/candidate.js';
import { Probe } from './probe.js';
import type { Resources } from './resources.js';

/** Each timing repeats its launches for about this long, within a limit. */
const TIMING_MILLISECONDS = 0.5;
const MOST_REPEATS = 16;
/** An engine that runs NVRTC takes up to a second to build, so only the first few of a family are tried. */
const MOST_SLOW_BUILDS = 2;

/** A candidate that needs much less scratch wins if it is no slower than this. */
const LEAN_MARGIN = 1.03;
const FREE_SCRATCH = 1 << 20;

export interface Timed {
  readonly candidate: Candidate;
  readonly milliseconds: number;
}

/** The fastest of `timed`, which has that first, unless one is nearly as fast in far less memory. */
export function winnerOf(timed: readonly Timed[]): Candidate | undefined {
  const close = timed.filter(({ milliseconds }) => milliseconds <= LEAN_MARGIN * timed[0].milliseconds);
  const least = Math.min(...close.map(({ candidate }) => candidate.scratch));
  return close.find(({ candidate }) => candidate.scratch <= 2 * least + FREE_SCRATCH)?.candidate;
}

/** Times candidates. It works on buffers of its own, so it cannot disturb a user's data. */
export class Tuner {
  constructor(private readonly resources: Resources) {}

  launchesOf({ call, callAt = 0, kernels }: Candidate): Launch[] {
    const launches = kernels.map((kernel) => this.resources.kernels.launchOf(kernel));
    return call ? launches.toSpliced(callAt, 0, call) : launches;
  }

  /**
   * The GPU's time for the launches, which must give the same result however often they run. They are timed inside a
   * CUDA graph, because a launch from the host takes longer than a small kernel.
   */
  time(launches: readonly Launch[], addresses: Float64Array, giveUpBeyond = Infinity): number {
    const { addon, handle } = this.resources.gpu;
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

  /** The candidates that run and give the right result, fastest first. */
  race(body: Graph, families: readonly Family[]): Timed[] {
    const { gpu, pool, kernels } = this.resources;
    const candidates = families.flatMap((family) => buildSome(family));
    kernels.prepare(candidates.flatMap((candidate) => candidate.kernels));
    const probe = new Probe(this.resources, body);
    try {
      const timed: Timed[] = [];
      for (const candidate of candidates) {
        const operands = probe.operands();
        const best = Math.min(...timed.map(({ milliseconds }) => milliseconds));
        let milliseconds: number;
        try {
          const addresses = Float64Array.of(...operands, pool.arenaFor(candidate.scratch));
          milliseconds = this.time(this.launchesOf(candidate), addresses, 0.01 + 2 * best);
        } catch {
          // A candidate that is refused, or has no room, drops out. A failure of the GPU itself is thrown here.
          gpu.addon.synchronize(gpu.handle);
          continue;
        }
        if (probe.isRight()) timed.push({ candidate, milliseconds });
        else warnOfMiscomputing(body, candidate);
      }
      return timed.sort((a, b) => a.milliseconds - b.milliseconds);
    } finally {
      probe.dispose();
    }
  }
}

function warnOfMiscomputing(body: Graph, { name }: Candidate): void {
  const { ops, shapes } = describeStep(flatten(body));
  const warning = `${name} miscomputes ${ops} (${shapes}), and is left out of tuning. Please report this.`;
  process.emitWarning(warning, { code: 'SINTER_WRONG_ENGINE' });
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
