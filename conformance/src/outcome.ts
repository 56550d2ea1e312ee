import { messageOf, type Precision } from '@sinter/core';
import { configure, currentPolicy, type Runtime } from '@sinter/runtime';
import { WAYS } from './baselines/peers.js';
import type { Case, Goal, Measurement, PeerTime } from './cases/case.js';
import { Unavailable } from './command.js';
import type { Figure } from './figure.js';
import { TOLERANCES } from './parity.js';
import type { Timing } from './timing.js';

/** One case's entry in the report. */
export interface Outcome extends Partial<Omit<Measurement, 'problems' | 'tolerance'>>, Pick<Case, 'section'> {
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
  /** The case of peers.py that PyTorch's peers ran. */
  readonly peerCase?: string;
  /** What the goal, or else the case, is chiefly compared with. */
  readonly against?: Comparison;
  /** `met` is undefined if the other side was not timed. */
  readonly goal?: Goal & { readonly met?: boolean };
}

export interface Comparison {
  readonly name: string;
  readonly milliseconds?: number;
  /** Sinter's speed over the other side's. */
  readonly ratio?: number;
  readonly missing?: string;
  /** The share by which the ratio may move between runs. Undefined if it says nothing of a change in Sinter. */
  readonly noise?: number;
}

type Head = Omit<Case, 'prepare' | 'measure'>;

function headOf({ name, section, precision, tolerance = TOLERANCES[precision] }: Head) {
  return { name, section, precision, tolerance };
}

export const skipped = (row: Head, reason: string): Outcome => ({ ...headOf(row), status: 'skipped', reason });

export function thrown(row: Head, error: unknown): Outcome {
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

export async function withSettingsOf<Result>({ precision, settings }: Head, work: () => Promise<Result>) {
  const usual = currentPolicy();
  configure({ ...settings, precision });
  try {
    return await work();
  } finally {
    configure(usual);
  }
}

/** Measures a case, and judges it. It never throws. */
export async function runCase<Shared>(
  row: Head & { measure(context: Shared): Promise<Measurement> },
  context: Shared,
  runtime: Runtime,
): Promise<Outcome> {
  const head = headOf(row);
  try {
    const measure = () => withSettingsOf(row, () => row.measure(context));
    const [{ problems = [], ...measurement }, fellBack] = await countingFallbacks(runtime, measure);
    const { error, host, time, tolerance = head.tolerance } = measurement;
    const reasons = [
      ...(error <= tolerance ? [] : [`the error ${error.toExponential(2)} is not within ${tolerance}`]),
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

/** How far a ratio moves between runs of one machine, if its other side is bound by the GPU or by the processor. */
const DRIFT = { gpu: 0.03, processor: 0.25 };

const scatterOf = ({ median, quartiles: [low, high] }: Timing): number => (high - low) / median / 2;

function comparisonOf({ host, rate, peers = [] }: Outcome, time: Timing, row: Head, twin?: Outcome) {
  function timed(name: string, other: Timing | number | undefined, drift?: number): Comparison {
    if (other === undefined) return { name };
    const [milliseconds, scatter] = typeof other === 'number' ? [other, 0] : [other.median, scatterOf(other)];
    return { name, milliseconds, ratio: milliseconds / time.median, noise: drift && drift + scatter + scatterOf(time) };
  }
  switch (row.goal?.against ?? (row.twin ? 'twin' : row.peer && 'peer')) {
    case 'host':
      return timed(host?.path ?? 'the host', host?.milliseconds, DRIFT.processor);
    case 'limit':
      return timed('a limit', row.goal?.milliseconds);
    case 'twin':
      return timed(String(row.twin), twin?.status === 'passed' ? twin.time : undefined, row.goal && DRIFT.processor);
    case 'peak':
      return timed("the card's peak", rate?.peak && (time.median * rate.reached) / rate.peak, DRIFT.gpu);
    case 'peer': {
      const name = row.peer ? WAYS[row.peer.way] : 'PyTorch';
      const peer = peers.find((other) => other.name === name);
      const drift = row.peer?.way === 'eager' ? DRIFT.processor : DRIFT.gpu;
      return { ...timed(name, peer?.time, drift), missing: peer?.missing };
    }
    default:
      return undefined;
  }
}

function withNoGoalMet<Part extends { readonly figures: readonly Figure[] }>(part: Part): Part {
  return { ...part, figures: part.figures.map((figure) => ({ ...figure, met: figure.met && false })) };
}

/** Adds PyTorch's times and the verdict on the goal. A wrong result meets no goal. */
export function compared(measured: Outcome, row: Head, pytorch: readonly PeerTime[], twin?: Outcome): Outcome {
  const { time, status, peers = [], traffic, language } = measured;
  if (!time) return measured;
  if (traffic) return status === 'passed' ? measured : { ...measured, traffic: withNoGoalMet(traffic) };
  if (language) return status === 'passed' ? measured : { ...measured, language: withNoGoalMet(language) };
  const outcome = { ...measured, peers: [...peers, ...pytorch], peerCase: row.peer?.case };
  const against = comparisonOf(outcome, time, row, twin);
  const { goal } = row;
  if (!goal || against?.milliseconds === undefined) return { ...outcome, against, goal };
  const slack = goal.against === 'twin' ? (goal.milliseconds ?? 0) : -Infinity;
  const isFast = against.milliseconds / time.median >= goal.ratio || time.median - against.milliseconds <= slack;
  return { ...outcome, against, goal: { ...goal, met: status === 'passed' && isFast } };
}
