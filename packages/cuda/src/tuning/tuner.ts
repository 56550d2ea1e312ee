import { type Coroutine, describeStep, flatten, type Graph, SharedWork, together } from '@sinter/core';
import type { Candidate, Family } from '../candidates/candidate.js';
import type { Resources } from '../device-context.js';
import { queuedWork } from '../jobs.js';
import type { Launch } from '../launches.js';
import type { Loan } from '../memory/pool.js';
import { Probe } from './probe.js';
import { PRECISE_RUNS, preciseTime, repeatsFor, Stopwatch } from './stopwatch.js';
import { LoanEnded, type Timed, TrialRun } from './trial-run.js';

/** A step is timed again if the pool takes its memory back, but not for ever. */
const MAX_ATTEMPTS = 4;
/** An engine that runs NVRTC takes up to a second to build, so only the first few of a family are tried. */
const MAX_SLOW_BUILDS = 2;

/** A candidate that needs much less scratch wins if it is no slower than this. */
const LEAN_MARGIN = 1.03;
const FREE_SCRATCH = 1 << 20;

/** A step's candidates, built and compiled. */
export interface Trial {
  readonly body: Graph;
  readonly candidates: readonly Candidate[];
  readonly probe: Probe;
}

/** The fastest of `timed`, which has that first, unless one is nearly as fast in far less memory. */
export function winnerOf(timed: readonly Timed[]): Candidate | undefined {
  const close = timed.filter(({ milliseconds }) => milliseconds <= LEAN_MARGIN * timed[0].milliseconds);
  const least = Math.min(...close.map(({ candidate }) => candidate.scratch));
  return close.find(({ candidate }) => candidate.scratch <= 2 * least + FREE_SCRATCH)?.candidate;
}

/** Times candidates. It works on memory that it borrows from the pool, so it cannot disturb a user's data. */
export class Tuner {
  private readonly turns = new SharedWork<'stream', Timed[]>();

  constructor(private readonly resources: Resources) {}

  /** Builds and compiles side by side what there is to time. It queues nothing on the GPU. */
  *prepare(body: Graph, families: readonly Family[]): Coroutine<Trial> {
    const candidates = (yield* together(families.map(buildSome))).flat();
    const [probe] = yield* together<unknown>([
      Probe.prepare(this.resources, body, candidates.length),
      this.resources.kernels.prepare(candidates.flatMap(({ kernels }) => kernels)),
    ]);
    return { body, candidates, probe: probe as Probe };
  }

  /** The candidates that fit in `maxBytes`, run and give the right result, fastest first. One step is timed at a time. */
  rank(trial: Trial, maxBytes = Infinity): Coroutine<Timed[]> {
    return this.turns.inTurn('stream', this.rankAlone(trial, maxBytes));
  }

  /** The GPU's milliseconds for the launches, whose memory must stay where it is meanwhile. */
  *time(launches: readonly Launch[], addresses: ArrayLike<number>): Coroutine<number> {
    const { gpu } = this.resources;
    const stopwatch = new Stopwatch(gpu, launches, addresses);
    function* timeRepeated(repeats: number): Coroutine<number> {
      yield* stopwatch.capture(repeats);
      const read = stopwatch.queue(PRECISE_RUNS);
      yield* queuedWork(gpu);
      return preciseTime(read());
    }
    try {
      const once = yield* timeRepeated(1);
      return repeatsFor(once) > 1 ? yield* timeRepeated(repeatsFor(once)) : once;
    } finally {
      stopwatch.dispose();
    }
  }

  private *rankAlone(trial: Trial, maxBytes: number): Coroutine<Timed[]> {
    const { body, candidates, probe } = trial;
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const loan = this.borrow(trial, maxBytes);
      if (!loan) break;
      try {
        const fitting = candidates.filter(({ scratch }) => probe.bytes + scratch <= loan.capacity);
        const { timed, wrong } = yield* new TrialRun(this.resources, probe, fitting, loan).results();
        for (const candidate of wrong) warnOfMiscomputing(body, candidate);
        return timed;
      } catch (error) {
        if (!(error instanceof LoanEnded)) throw error;
      } finally {
        this.resources.pool.endLoan(loan);
      }
    }
    return [];
  }

  /** Memory for the probe, and the largest of the candidates' scratches that there is room for. */
  private borrow({ candidates, probe }: Trial, maxBytes: number): Loan | undefined {
    const sizes = new Set(candidates.map(({ scratch }) => probe.bytes + scratch));
    for (const bytes of [...sizes].sort((a, b) => b - a)) {
      const loan = bytes <= maxBytes ? this.resources.pool.lend(bytes) : undefined;
      if (loan) return loan;
    }
    return undefined;
  }
}

function warnOfMiscomputing(body: Graph, { name }: Candidate): void {
  const { ops, shapes } = describeStep(flatten(body));
  const warning = `${name} miscomputes ${ops} (${shapes}), and is left out of tuning. Please report this.`;
  process.emitWarning(warning, { code: 'SINTER_WRONG_ENGINE' });
}

/** In turn, since a library builds one plan of an operation at a time. */
function* buildSome({ tries, specs }: Family): Coroutine<Candidate[]> {
  const candidates: Candidate[] = [];
  let slowBuilds = 0;
  for (const spec of tries > 0 ? yield* specs() : []) {
    if (spec.slowToBuild && slowBuilds++ >= MAX_SLOW_BUILDS) continue;
    const candidate = yield* spec.build();
    if (candidate && candidates.push(candidate) === tries) break;
  }
  return candidates;
}
