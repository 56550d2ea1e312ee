import type { Precision } from '@sinter/core';
import type { Baselines } from '../baselines/baselines.js';
import type { Peer } from '../baselines/peers.js';
import type { Step } from '../faces/face.js';
import type { Timing } from '../timing.js';
import type { Workloads } from './workloads.js';

/** What the cases of one run share. */
export interface Context {
  readonly onGpu: boolean;
  readonly workloads: Workloads;
  readonly baselines: Baselines;
  /** Which of the hosts' default paths to time. `quick` leaves out those that take tens of seconds. */
  readonly hostTimes: 'all' | 'quick' | 'none';
  readonly profile: boolean;
}

/** The host's default path on the same work. */
export interface HostTime {
  readonly path: string;
  readonly milliseconds: number;
  /** The longest stall of the event loop, in milliseconds. */
  readonly stall?: number;
}

export interface Measurement {
  /** The worst of the errors against the hosts' CPU paths. */
  readonly error: number;
  readonly time: Timing;
  readonly stall?: number;
  readonly host?: HostTime;
  /** What is wrong besides the error and the fallbacks, which the suite checks itself. */
  readonly problems?: readonly string[];
  /** What a reader must know of how the figures were taken. */
  readonly notes?: readonly string[];
  readonly steps?: readonly Step[];
}

/** A speed that the project aims for. Missing it is reported, and fails nothing. */
export interface Goal {
  readonly against: 'host' | 'peer' | 'limit';
  /** The limit. */
  readonly milliseconds?: number;
  readonly ratio: number;
}

export interface Case {
  readonly name: string;
  readonly precision: Precision;
  /** For a model whose own rounding outweighs the precision's. */
  readonly tolerance?: number;
  /** It would take minutes on the reference device. */
  readonly needsGpu?: boolean;
  readonly peer?: Peer;
  readonly goal?: Goal;
  /** Does what is slow and does not need a quiet machine. All cases prepare side by side. */
  prepare(context: Context): Promise<unknown>;
  /** Runs alone, with `precision` set. */
  measure(context: Context): Promise<Measurement>;
}
