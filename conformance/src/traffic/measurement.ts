// What every traffic case starts from and ends with.

import type { Context, Measurement } from '../cases/case.js';
import type { Figure } from '../figure.js';
import { timingOf } from '../timing.js';
import type { Job, Schedule, Trace } from './job.js';
import type { PeerTrace } from './peer.js';

export interface TrafficChoices {
  /** The most requests that a case makes, and the most that its peer does. */
  readonly requests?: number;
  readonly peerRequests?: number;
  readonly passSeconds?: number;
  /** The real graphs on the reference device too, at its tiny sizes. */
  readonly realGraphs?: boolean;
  /** By case, from an earlier report. */
  readonly savedPeers?: Readonly<Record<string, PeerTrace>>;
}

/** A traffic case's part of the report. */
export interface Traffic {
  readonly figures: readonly Figure[];
  readonly trace: Omit<Trace, 'steps' | 'profile'>;
  readonly peer?: PeerTrace;
}

export const DEFAULT_PASS_SECONDS = 120;
const TINY_REQUESTS = 5;

export function jobOf<Work>(
  work: Work,
  schedule: Schedule,
  count: number,
  { onGpu, profile, inProcess, traffic }: Context,
): Job<Work> {
  return {
    work,
    schedule,
    count: Math.min(count, onGpu ? Infinity : TINY_REQUESTS, traffic?.requests ?? Infinity),
    tiny: !onGpu,
    budget: 1000 * (traffic?.passSeconds ?? DEFAULT_PASS_SECONDS),
    checksParity: true,
    profile,
    inProcess: !onGpu && inProcess,
  };
}

interface Findings {
  readonly figures: readonly Figure[];
  readonly peer?: PeerTrace;
  /** Sinter's other processes, whose errors and problems count too. */
  readonly others?: readonly Trace[];
  /** The ops that may run on the host. */
  readonly hostOps?: readonly string[];
}

export function measurementOf(own: Trace, { figures, peer, others = [], hostOps = [] }: Findings): Measurement {
  const { steps, profile, ...trace } = own;
  const all = [own, ...others];
  const fallbacks = Object.entries(own.usage?.fallbacks ?? {})
    .filter(([op]) => !hostOps.includes(op))
    .map(([op, count]) => `${op} fell back to the host (${count})`);
  return {
    error: Math.max(own.error ?? Number.NaN, ...others.flatMap(({ error }) => error ?? [])),
    time: timingOf(own.times.length > 1 ? own.times.slice(1) : (own.plateau?.windows ?? own.times)),
    problems: [...fallbacks, ...all.flatMap(({ problems = [] }) => problems)],
    steps,
    profile,
    traffic: { figures, trace, peer },
  };
}
