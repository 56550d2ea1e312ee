import type { FlatGraph } from '../graph.js';

/** Where a buffer lies: in one of the run's inputs or outputs, or at an offset into the arena. */
export type Place =
  { readonly kind: 'input' | 'output'; readonly index: number } | { readonly kind: 'arena'; readonly offset: number };

export interface ProgramBuffer {
  readonly bytes: number;
  /** The bytes that a step may touch. Beyond `bytes` they mean nothing, which lets one plan serve several lengths. */
  readonly capacity: number;
  readonly place: Place;
}

/** One launch's worth of work: a single product, scan, sort or scatter, or else any fusion of the other primitives. */
export interface Step {
  readonly body: FlatGraph;
  /** The buffer behind each of the body's parameters and outputs. */
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
}

/** Plain data that every device can run. */
export interface Program {
  /** The inputs in order, then the outputs, then what lies in the arena. */
  readonly buffers: readonly ProgramBuffer[];
  readonly steps: readonly Step[];
  readonly arenaBytes: number;
}

export const ALIGNMENT = 256;

export const alignUp = (bytes: number, alignment = ALIGNMENT): number => Math.ceil(bytes / alignment) * alignment;

/** The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 …: the length that a plan for `length` is made for. */
export function bucketOf(length: number): number {
  return length <= 4 ? length : alignUp(length, 2 ** (Math.floor(Math.log2(length)) - 1));
}
