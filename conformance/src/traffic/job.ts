// What the suite asks of a traffic process, and what comes back. All of it is plain data.

import type { MemoryReport, StepReport } from '@sinter/core';
import type { Stalls } from './stalls.js';

export type FeedKind =
  'tokens' | 'same-tokens' | 'images' | 'same-images' | 'sentences' | 'slow-sentences' | 'signal' | 'parts';

export interface OnnxWork {
  readonly subject: 'onnx';
  /** The file's path. */
  readonly model: string;
  readonly feeds: FeedKind;
  readonly provider: string;
}

export interface LoopWork {
  readonly subject: 'crops' | 'episodes' | 'lora' | 'volume';
}

/**
 * - `once`: each request in turn.
 * - `twice`: the same, and then all of them again.
 * - `each-until-warm`: each request is repeated at once, since a provider may keep only its latest shape's plans.
 * - `then-still`: each request in turn, and then a mid-sized one over and over.
 * - `warmed`: `warmup`, and then the requests over and over. They have one shape.
 * - `hot`: the same without `warmup`, until their time stays within `target`.
 */
export type Schedule = 'once' | 'twice' | 'each-until-warm' | 'then-still' | 'warmed' | 'hot';

export interface Job<Work = OnnxWork | LoopWork> {
  readonly work: Work;
  readonly schedule: Schedule;
  /** How many requests to make. Fewer are the first of more. */
  readonly count: number;
  /** Sizes that the reference device can run. */
  readonly tiny: boolean;
  /** A pass over the requests is cut short after this many milliseconds. */
  readonly budget: number;
  readonly target?: number;
  readonly checksParity: boolean;
  readonly profile?: boolean;
  /** Runs in the suite's own process, which saves CI the time of starting others. */
  readonly inProcess?: boolean;
}

export interface Usage {
  readonly programsCompiled: number;
  /** Those among `programsCompiled` that were compiled in the background for hot shapes. */
  readonly hotPrograms: number;
  readonly fallbacks: Readonly<Record<string, number>>;
  readonly memory: MemoryReport;
}

/** The time of requests that repeat, taken in windows of equal length. */
export interface Plateau {
  /** The median of the last few windows. */
  readonly milliseconds: number;
  /** Each window's median. */
  readonly windows: readonly number[];
  /** How long it took until the time stayed within the target. Undefined if it never did. */
  readonly reachedAfter?: number;
  /** The slowest request after the third, counted from 1. */
  readonly slowest?: { readonly request: number; readonly milliseconds: number };
}

export interface Timings {
  /** Each request's time when it was first made. */
  readonly times: readonly number[];
  /** Each request's time when it was repeated. */
  readonly repeated?: readonly number[];
  readonly plateau?: Plateau;
  /** After the first pass over the requests. Only Sinter has it. */
  readonly usage?: Usage;
}

export interface Parity {
  /** The worst among the requests that were checked. */
  readonly error: number;
  readonly problems?: readonly string[];
}

export interface Inspection {
  readonly notes?: readonly string[];
  readonly problems?: readonly string[];
  readonly steps?: readonly StepReport[];
  readonly profile?: string;
}

/** What one process measured. Times are in milliseconds. */
export interface Trace extends Timings, Inspection, Partial<Parity> {
  /** The sizes of each request in `times`. */
  readonly shapes: readonly string[];
  /** From the call of `create` to its end, and to the first result. */
  readonly created: number;
  readonly firstResult: number;
  readonly stalls: Stalls;
  /** The most memory that the process had on the host, in bytes. */
  readonly peakResident: number;
}
