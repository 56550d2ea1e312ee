import { messageOf, type Precision } from '@sinter/core';
import { configure, type Runtime } from '@sinter/runtime';
import type { Peer, PeerTime } from './baselines/peers.js';
import type { Case, Context, Goal, Measurement } from './cases/case.js';
import { Unavailable } from './command.js';
import { TOLERANCES } from './parity.js';

/** One case's entry in the report. */
export interface Outcome extends Partial<Omit<Measurement, 'problems'>> {
  readonly name: string;
  readonly status: 'passed' | 'failed' | 'skipped';
  /** Why it failed or was skipped. */
  readonly reason?: string;
  readonly stack?: string;
  readonly precision: Precision;
  readonly tolerance: number;
  /** How often work left the device for the host's CPU path. */
  readonly fallbacks?: number;
  /** The host's time over Sinter's. */
  readonly speedUp?: number;
  /** `ratio` is the peer's time over Sinter's. */
  readonly peer?: Peer & PeerTime & { readonly ratio?: number };
  /** `met` is undefined if the other side was not timed. */
  readonly goal?: Goal & { readonly met?: boolean };
}

const headOf = ({ name, precision, tolerance = TOLERANCES[precision] }: Case) => ({ name, precision, tolerance });

export const skipped = (row: Case, reason: string): Outcome => ({ ...headOf(row), status: 'skipped', reason });

export function thrown(row: Case, error: unknown): Outcome {
  if (error instanceof Unavailable) return skipped(row, error.message);
  return { ...headOf(row), status: 'failed', reason: messageOf(error), stack: (error as Error | undefined)?.stack };
}

/** Calls `work`, and says how often each op fell back meanwhile. */
export async function countingFallbacks<Result>(
  runtime: Runtime,
  work: () => Promise<Result>,
): Promise<[Result, [string, number][]]> {
  const before = runtime.stats().fallbacks;
  const result = await work();
  const counts = Object.entries(runtime.stats().fallbacks).map(([op, count]): [string, number] => [
    op,
    count - (before[op] ?? 0),
  ]);
  return [result, counts.filter(([, count]) => count > 0)];
}

/** Measures a case, and judges it. It never throws. */
export async function runCase(row: Case, context: Context, runtime: Runtime): Promise<Outcome> {
  const head = headOf(row);
  try {
    configure({ precision: row.precision });
    const [{ problems = [], ...measurement }, fellBack] = await countingFallbacks(runtime, () => row.measure(context));
    const { error, host, time } = measurement;
    const reasons = [
      ...(error <= head.tolerance ? [] : [`the error ${error.toExponential(2)} is not within ${head.tolerance}`]),
      ...fellBack.map(([op, count]) => `${op} fell back to the host (${count})`),
      ...problems,
    ];
    return {
      ...head,
      status: reasons.length === 0 ? 'passed' : 'failed',
      reason: reasons.join('; ') || undefined,
      fallbacks: fellBack.reduce((total, [, count]) => total + count, 0),
      speedUp: host && host.milliseconds / time.median,
      ...measurement,
    };
  } catch (error) {
    return thrown(row, error);
  }
}

/** Adds the peer's time and the verdict on the goal. A wrong result meets no goal. */
export function compared(outcome: Outcome, row: Case, peerTime: PeerTime | undefined): Outcome {
  if (!outcome.time) return outcome;
  const ratio = peerTime && 'milliseconds' in peerTime ? peerTime.milliseconds / outcome.time.median : undefined;
  const limit = (row.goal?.milliseconds ?? 0) / outcome.time.median;
  const reached = row.goal && { peer: ratio, host: outcome.speedUp, limit }[row.goal.against];
  const met = row.goal && reached !== undefined ? outcome.status === 'passed' && reached >= row.goal.ratio : undefined;
  return {
    ...outcome,
    peer: row.peer && peerTime && { ...row.peer, ...peerTime, ratio },
    goal: row.goal && { ...row.goal, met },
  };
}
