// A benchmark is a case whose data comes from seeds, and whose reference is PyTorch's recorded result.

import { findRuntime, referenceRuntime } from '@sinter/runtime';
import type { Case, Choices, Measurement, Rate } from '../cases/case.js';
import type { Step } from '../frontends/frontend.js';
import { relativeError, TOLERANCES } from '../parity.js';
import { scientific } from '../report/format.js';
import { type Repeats, repeat } from '../timing.js';
import { type Fingerprints, referenceFor } from './fingerprint.js';

/** A case that another process can load and tune ahead of its turn. */
export interface Benchmark extends Case {
  /** Its work, as works.py names it. */
  readonly key: string;
  load(choices: Choices): Promise<void>;
  tune(choices: Choices): Promise<void>;
  measure(choices: Choices): Promise<Measurement>;
}

export const isBenchmark = (row: Case): row is Benchmark => 'key' in row;

/** A work, loaded through one frontend. */
export interface Job {
  /** Does all compiling and tuning. */
  warmup(): Promise<void>;
  /** Gives the milliseconds from the call to the end of its work. A model takes two inputs in turn. */
  run(turn: number): Promise<number>;
  /** What the timed program gives for the reference's input. */
  results(): Promise<Fingerprints>;
  /** What it gives for the other input, which must not pass. */
  decoy?(): Promise<Fingerprints>;
  profile(): Promise<readonly Step[]>;
  /** A job whose memory is measured is disposed twice. */
  dispose(): Promise<void>;
}

export interface BenchmarkRow extends Omit<Case, 'prepare' | 'measure'>, Partial<Pick<Case, 'prepare'>> {
  readonly key: string;
  /** What one run must move or compute at the least. */
  readonly amount?: { readonly bytes: number } | { readonly operations: number };
  open(): Promise<Job>;
}

/** peers.py has the same. A CUDA graph may be captured again at its 35th run, when its buffers have settled. */
const SETTLING: Repeats = { warm: 0, least: 40, most: 300, budget: 300 };
/** A matmul this large draws all the power that a card allows, and its clock takes a second to settle. */
const HEAVY = 1e12;
const HEATING: Repeats = { warm: 0, least: 40, most: 2000, budget: 1500 };
const STEADY: Repeats = { warm: 0, least: 30, most: 100, budget: 200 };
/** For what runs without tuning, fusion, replay or cuDNN, and may be slow. */
const HINDERED: Repeats = { warm: 4, least: 5, most: 100, budget: 200 };
const REPLAYED: Repeats = { warm: 3, least: 2, most: 2, budget: 0 };
const ONCE: Repeats = { warm: 0, least: 1, most: 1, budget: 0 };

/** A ReLU or a maximum that rounding switches changes a gradient outright, so its error grows as the square root. */
const isBackward = (part: string): boolean => part.endsWith('gradients') || part === 'change in the loss';

/** The error of the forward parts, and what is wrong with the backward ones. */
export function parityOf(results: Fingerprints, { key, precision }: Pick<Benchmark, 'key' | 'precision'>) {
  const errors = Object.entries(referenceFor(key)).map(([part, expected]): [string, number] => [
    part,
    relativeError(results[part] ?? [], expected),
  ]);
  const limit = Math.sqrt(TOLERANCES[precision]);
  const problems = errors
    .filter(([part, error]) => isBackward(part) && !(error <= limit))
    .map(([part, error]) => `the error ${scientific(error)} of the ${part} is not within ${scientific(limit)}`);
  const error = Math.max(...errors.flatMap(([part, error]) => (isBackward(part) ? [] : error)));
  return { error, problems, parts: errors.length > 1 ? Object.fromEntries(errors) : undefined };
}

export const currentRuntime = () => findRuntime() ?? referenceRuntime();

function rateOf({ amount }: BenchmarkRow, milliseconds: number): Rate | undefined {
  if (!amount) return undefined;
  return 'bytes' in amount
    ? { unit: 'GB/s', reached: amount.bytes / milliseconds / 1e6 }
    : { unit: 'TFLOP/s', reached: amount.operations / milliseconds / 1e9 };
}

/** Frees the job. What other cases hold in this process is not counted. */
async function peakBytesOf(job: Job): Promise<number> {
  const runtime = currentRuntime();
  runtime.resetPeak();
  await repeat(job.run, REPLAYED);
  const { peak } = runtime.memory();
  await job.dispose();
  await runtime.finished();
  return peak - runtime.memory().used;
}

async function measured(row: BenchmarkRow, job: Job, { onGpu, quick, profile }: Choices): Promise<Measurement> {
  const isTimed = onGpu && !quick;
  const isHeavy = row.amount && 'operations' in row.amount && row.amount.operations > HEAVY;
  if (isTimed && !row.settings) await repeat(job.run, isHeavy ? HEATING : SETTLING);
  const time = await repeat(job.run, isTimed ? (row.settings ? HINDERED : STEADY) : onGpu ? REPLAYED : ONCE);
  const decoy = await job.decoy?.();
  const { error, problems, parts } = parityOf(await job.results(), row);
  if (decoy && parityOf(decoy, row).error <= (row.tolerance ?? TOLERANCES[row.precision]))
    problems.push('another input passes too');
  const steps = profile ? await job.profile() : undefined;
  const rate = onGpu ? rateOf(row, time.median) : undefined;
  const peakBytes = row.peer?.also?.includes('eager') ? await peakBytesOf(job) : undefined;
  const notes = quick ? ['With --quick the benchmarks are not tuned, so their times say little.'] : [];
  return { error, problems, parts, time, steps, rate, peakBytes, notes };
}

export function benchmarkOf(row: BenchmarkRow): Benchmark {
  let loading: Promise<Job> | undefined;
  let tuning: Promise<void> | undefined;
  const opened = (): Promise<Job> => {
    loading ??= row.open();
    return loading;
  };
  async function tune({ onGpu, quick }: Choices): Promise<void> {
    const job = await opened();
    if (onGpu && !quick) tuning ??= job.warmup();
    await tuning;
  }
  return {
    prepare: async () => {},
    ...row,
    load: async () => void (await (await opened()).run(0)),
    tune,
    async measure(choices) {
      const job = await opened();
      try {
        await tune(choices);
        return await measured(row, job, choices);
      } finally {
        [loading, tuning] = [undefined, undefined];
        await job.dispose();
      }
    },
  };
}
