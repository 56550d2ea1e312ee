import type { Policy, Precision } from '@sinter/core';
import type { Baselines } from '../baselines/baselines.js';
import type { Peer, PeerSource } from '../baselines/peers.js';
import type { Step } from '../frontends/frontend.js';
import type { Language } from '../language/measurement.js';
import type { Timing } from '../timing.js';
import type { Traffic, TrafficChoices } from '../traffic/measurement.js';
import type { Workloads } from './workloads.js';

/** How a run was asked for. It is plain data, so that it can be sent to another process. */
export interface Choices {
  readonly onGpu: boolean;
  /** Which of the hosts' default paths to time. `quick` leaves out those that take tens of seconds. */
  readonly hostTimes: 'all' | 'quick' | 'none';
  readonly profile: boolean;
  /** Checks parity only: a benchmark runs just often enough to be replayed, and is not tuned. */
  readonly quick?: boolean;
  /** Whether to time the hosts' other back ends, such as wasm and WebGPU, where they are present. */
  readonly timesPeers?: boolean;
  /** On the reference device, the cases that want a new process share the suite's, which saves CI their starts. */
  readonly inProcess?: boolean;
  /** The folder for those processes' CPU profiles. */
  readonly cpuProfiles?: string;
  readonly traffic?: TrafficChoices;
}

/** What the cases of one run share. */
export interface Context extends Choices {
  readonly workloads: Workloads;
  readonly baselines: Baselines;
  /** PyTorch, for a case that asks for its times itself. */
  readonly peers?: PeerSource;
}

/** Another way of doing a case's work, with its timing or why it has none. */
export interface PeerTime {
  readonly name: string;
  readonly time?: Timing;
  readonly missing?: string;
  /** Sinter's error against its result. */
  readonly error?: number;
  readonly peakBytes?: number;
}

/** What a kernel achieves for each second, beside the most that the card was measured to. */
export interface Rate {
  readonly unit: 'GB/s' | 'TFLOP/s';
  readonly reached: number;
  readonly peak?: number;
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
  /** Replaces the case's, if that depends on the run's data. */
  readonly tolerance?: number;
  readonly time: Timing;
  readonly stall?: number;
  readonly host?: HostTime;
  /** What is wrong besides the error and the fallbacks, which the suite checks itself. */
  readonly problems?: readonly string[];
  /** What a reader must know of how the figures were taken. */
  readonly notes?: readonly string[];
  readonly steps?: readonly Step[];
  /** A table that `profile` gave. */
  readonly profile?: string;
  readonly traffic?: Traffic;
  readonly language?: Language;
  readonly peers?: readonly PeerTime[];
  readonly rate?: Rate;
  /** The most device memory that the warm case holds at once. */
  readonly peakBytes?: number;
  /** The error of each part of a result that has several. */
  readonly parts?: Readonly<Record<string, number>>;
}

/** A speed that the project aims for. Missing it is reported, and fails nothing. */
export interface Goal {
  readonly against: 'host' | 'peer' | 'limit' | 'twin' | 'peak';
  /** The limit. Against a twin, a difference that always meets the goal. */
  readonly milliseconds?: number;
  readonly ratio: number;
}

export const SECTIONS = [
  'headline',
  'other-models',
  'provider',
  'quantized',
  'kernels',
  'conv3d',
  'cudnn',
  'gains',
  'start',
  'traffic',
  'language',
] as const;

export type Section = (typeof SECTIONS)[number];

export interface Case {
  readonly name: string;
  readonly precision: Precision;
  /** For a model whose own rounding outweighs the precision's. */
  readonly tolerance?: number;
  /** It would take minutes on the reference device. */
  readonly needsGpu?: boolean;
  readonly peer?: Peer;
  readonly goal?: Goal;
  /** The table of the report that it belongs to. */
  readonly section?: Section;
  /** The name of the case that does the same work in Sinter's usual way. It runs whenever this one does. */
  readonly twin?: string;
  /** Settings besides the precision. */
  readonly settings?: Partial<Policy>;
  /** Does what is slow and does not need a quiet machine. All cases prepare side by side. */
  prepare(context: Context): Promise<unknown>;
  /** Runs alone, with `precision` set. */
  measure(context: Context): Promise<Measurement>;
}
