// What a traffic process runs. Nothing here loads Sinter, since its import is part of what is measured.

import type { RuntimeStats } from '@sinter/runtime';
import type { Inspection, Parity, Usage } from './job.js';

/** A request's results, on the host. */
export type Outputs = readonly Float32Array[];

export interface Sample {
  readonly request: number;
  readonly outputs: Outputs;
}

export interface Request {
  /** Requests with the same sizes and offsets have the same text. */
  readonly shape: string;
  /** In proportion to its work. */
  readonly size: number;
}

export interface Service {
  run(request: number): Promise<Outputs>;
  warmup?(): Promise<void>;
  usage(): Usage | undefined;
  /** These two are called after all timing. The samples are in the order in which they were run. */
  inspect?(request: number): Promise<Inspection>;
  parity(samples: readonly Sample[]): Promise<Parity>;
}

/** A model and its requests, whose inputs are already made. */
export interface Subject {
  readonly requests: readonly Request[];
  /** Whether `parity` wants every request's outputs, rather than a few. */
  readonly keepsAll?: boolean;
  /** Imports Sinter, if the subject's own module has not. */
  load?(): Promise<void>;
  create(): Promise<Service>;
}

type Counts = RuntimeStats & { readonly hotPrograms?: number };

/** `before` leaves out what came earlier, such as building the model. */
export const usageOf = (now: Counts, before?: Counts): Usage => ({
  programsCompiled: now.programsCompiled - (before?.programsCompiled ?? 0),
  hotPrograms: (now.hotPrograms ?? 0) - (before?.hotPrograms ?? 0),
  fallbacks: Object.fromEntries(Object.entries(now.fallbacks).filter(([op, count]) => count !== before?.fallbacks[op])),
  memory: now.memory,
});

/** The request whose size is nearest to the mean. */
export function midSized(requests: readonly Request[]): number {
  const mean = requests.reduce((sum, { size }) => sum + size, 0) / requests.length;
  const distances = requests.map(({ size }) => Math.abs(size - mean));
  return distances.indexOf(Math.min(...distances));
}

/** The worst error of any output. */
export async function errorOf(actual: Outputs, expected: Outputs): Promise<number> {
  const { relativeError } = await import('../parity.js');
  return Math.max(...expected.map((reference, i) => relativeError(actual[i], reference)));
}
