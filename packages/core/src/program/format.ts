import { alignUp } from '../alignment.js';
import type { FlatGraph } from '../graph.js';
import type { Policy } from '../policy.js';

/** Where a buffer lies: in one of the run's inputs or outputs, or at an offset into the arena. */
export type Place =
  { readonly kind: 'input' | 'output'; readonly index: number } | { readonly kind: 'arena'; readonly offset: number };

export interface ProgramBuffer {
  readonly bytes: number;
  /** The bytes that a step may touch. Beyond `bytes` they mean nothing, which lets one plan serve several lengths. */
  readonly capacity: number;
  readonly place: Place;
}

/** One launch's worth of work: a single contraction, scan, sort or scatter, or else any fusion of the other primitives. */
export interface Step {
  readonly body: FlatGraph;
  /** The buffer behind each of the body's parameters and outputs. One that is in both lists is updated in place. */
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  /** Steps on different streams may run side by side, unless they have a hazard. Running all in order is right too. */
  readonly stream: number;
}

/** An output that replaces an input, as a weight's new value does. */
export interface Update {
  readonly input: number;
  readonly output: number;
}

/** Plain data that every device can run, at the one shape that it was made for. */
export interface Program {
  /** The inputs in order, then the outputs, then what lies in the arena. */
  readonly buffers: readonly ProgramBuffer[];
  readonly steps: readonly Step[];
  readonly arenaBytes: number;
  /** A run may give each of these pairs one buffer. */
  readonly updates: readonly Update[];
  readonly policy: Policy;
}

/** The buffers of a program's inputs, which are the first `inputCount`, and of its outputs. */
export const outerBuffers = (sizes: readonly number[], inputCount: number): ProgramBuffer[] =>
  sizes.map((bytes, id) => ({
    bytes,
    capacity: bytes,
    place: id < inputCount ? { kind: 'input', index: id } : { kind: 'output', index: id - inputCount },
  }));

/** The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 …: the length that a plan for `length` is made for. */
export function bucketOf(length: number): number {
  return length <= 4 ? length : alignUp(length, 2 ** (Math.floor(Math.log2(length)) - 1));
}
