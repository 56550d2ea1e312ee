import { type Coroutine, SinterError, together } from '@sinter/core';
import type { Timing } from '@sinter/native';
import type { Candidate } from '../candidates/candidate.js';
import type { Resources } from '../device-context.js';
import { queuedWork } from '../jobs.js';
import type { Loan } from '../memory/pool.js';
import type { Probe } from './probe.js';
import { PRECISE_RUNS, preciseTime, repeatsFor, Stopwatch } from './stopwatch.js';

/** A request may find this much of the tuner's work ahead of it on the stream, or one run of a slower candidate. */
const BURST_MILLISECONDS = 3;
/** Allowed for filling and sampling the output around a candidate's first run. */
const CHECK_MILLISECONDS = 0.2;
/** Queuing that took longer than this was held up, perhaps by another thread in the driver. */
const MAX_QUEUING_MILLISECONDS = 0.2;
const MAX_FIRST_RUNS = 3;
/** A candidate whose first run takes twice the best one's, and this much more, is not run again. */
const COLD_MILLISECONDS = 0.05;

export interface Timed {
  readonly candidate: Candidate;
  readonly milliseconds: number;
}

interface Entrant {
  readonly candidate: Candidate;
  readonly index: number;
  readonly stopwatch: Stopwatch;
  milliseconds: number;
  /** Whether its time is free of any wait for the host. */
  trusted: boolean;
  /** Whether the GPU or a library has refused it. */
  refused: boolean;
}

/** Some runs of an entrant, about how long they take, and what to make of their timing. */
interface Turn {
  readonly entrant: Entrant;
  cost(): number;
  queue(): () => Timing;
  note(timing: Timing): void;
}

/** The pool has taken back the memory that the candidates were captured on. */
export class LoanEnded extends Error {}

function refuse(entrant: Entrant, error: unknown): void {
  if (error instanceof SinterError && error.code === 'DEVICE_LOST') throw error;
  entrant.refused = true;
}

/** One timing of a step's candidates, on the main stream, in short bursts between the requests. */
export class TrialRun {
  private entrants: Entrant[];

  /** The loan holds the probe, and then the scratch. */
  constructor(
    private readonly resources: Resources,
    private readonly probe: Probe,
    candidates: readonly Candidate[],
    private readonly loan: Loan,
  ) {
    const { gpu, kernels } = resources;
    const addresses = [...probe.operands(loan.address), loan.address + probe.bytes];
    this.entrants = candidates.map((candidate, index) => {
      const stopwatch = new Stopwatch(gpu, kernels.launchesOf(candidate), addresses);
      return { candidate, index, stopwatch, milliseconds: Infinity, trusted: false, refused: false };
    });
  }

  /** The candidates that run and give the right result, fastest first, and those that give a wrong one. */
  *results(): Coroutine<{ timed: Timed[]; wrong: Candidate[] }> {
    const all = this.entrants;
    try {
      yield* this.capture(all, () => 1);
      this.probe.start(this.address);
      yield* queuedWork(this.resources.gpu);
      yield* this.runOnce();
      const verdicts = yield* this.probe.verdicts(this.address);
      const wrong = this.running.filter(({ index }) => !verdicts[index]).map(({ candidate }) => candidate);
      this.entrants = all.filter(({ index }) => verdicts[index]);
      yield* this.runContenders();
      const timed = this.running.map(({ candidate, milliseconds }) => ({ candidate, milliseconds }));
      return { timed: timed.sort((a, b) => a.milliseconds - b.milliseconds), wrong };
    } finally {
      for (const { stopwatch } of all) stopwatch.dispose();
    }
  }

  private get running(): Entrant[] {
    return this.entrants.filter(({ refused }) => !refused);
  }

  /** Work must be queued before the coroutine next yields. */
  private get address(): number {
    this.checkLoan();
    return this.loan.address;
  }

  private checkLoan(): void {
    if (!this.loan.valid) throw new LoanEnded();
  }

  private *capture(entrants: readonly Entrant[], repeatsOf: (entrant: Entrant) => number): Coroutine<void> {
    function* one(entrant: Entrant): Coroutine<void> {
      try {
        yield* entrant.stopwatch.capture(repeatsOf(entrant));
      } catch (error) {
        refuse(entrant, error);
      }
    }
    yield* together(entrants.map(one));
    this.checkLoan();
  }

  /** Gives each entrant a rough time, and samples its result. */
  private *runOnce(): Coroutine<void> {
    let slowest: number | undefined;
    const turnOf = (entrant: Entrant): Turn => ({
      entrant,
      cost: () => 2 * (slowest ?? Infinity) + CHECK_MILLISECONDS,
      queue: () => {
        this.probe.scramble(this.loan.address);
        const read = entrant.stopwatch.queue(1);
        this.probe.sample(this.loan.address, entrant.index);
        return read;
      },
      note: ({ runs: [milliseconds], queuing }) => {
        entrant.milliseconds = Math.min(entrant.milliseconds, milliseconds);
        entrant.trusted = queuing <= Math.max(MAX_QUEUING_MILLISECONDS, milliseconds / 100);
        slowest = Math.max(slowest ?? 0, milliseconds - queuing);
      },
    });
    for (let run = 0; run < MAX_FIRST_RUNS; run++) {
      yield* this.inBursts(this.running.filter(({ trusted }) => !trusted).map(turnOf));
    }
  }

  /** Times precisely those that may win. One run that outlasts a burst is precise enough. */
  private *runContenders(): Coroutine<void> {
    const best = Math.min(...this.running.map(({ milliseconds }) => milliseconds));
    const limit = Math.min(2 * best + COLD_MILLISECONDS, BURST_MILLISECONDS);
    const contenders = this.running.filter(({ milliseconds }) => milliseconds <= limit);
    yield* this.capture(contenders, ({ milliseconds }) => repeatsFor(milliseconds));
    const turns = contenders.flatMap((entrant): Turn[] => {
      const { stopwatch } = entrant;
      const run = stopwatch.repeats * entrant.milliseconds;
      const turnOf = (runs: number, timeOf: (timing: Timing) => number): Turn => ({
        entrant,
        cost: () => runs * run,
        queue: () => stopwatch.queue(runs),
        note: (timing) => {
          entrant.milliseconds = Math.min(entrant.milliseconds, timeOf(timing));
        },
      });
      if (PRECISE_RUNS * run <= BURST_MILLISECONDS) return [turnOf(PRECISE_RUNS, preciseTime)];
      const single = turnOf(1, ({ runs }) => runs[0]);
      return [single, single];
    });
    yield* this.inBursts(turns);
  }

  private *inBursts(turns: readonly Turn[]): Coroutine<void> {
    for (let next = 0; next < turns.length; ) {
      const queued: [Turn, () => Timing][] = [];
      let cost = 0;
      this.checkLoan();
      for (; next < turns.length; next++) {
        const turn = turns[next];
        if (turn.entrant.refused) continue;
        cost += turn.cost();
        if (queued.length > 0 && cost > BURST_MILLISECONDS) break;
        try {
          queued.push([turn, turn.queue()]);
        } catch (error) {
          refuse(turn.entrant, error);
        }
      }
      yield* queuedWork(this.resources.gpu);
      for (const [turn, read] of queued) turn.note(read());
    }
  }
}
