import type { Coroutine, StepReport } from '@sinter/core';
import type { ChoiceNote } from '@sinter/native';
import type { Kernel } from '../kernels/index.js';
import type { Launch } from '../launches.js';

/** One way to run a step. Operands are positions among the step's inputs, then its outputs, then its scratch. */
export interface Candidate {
  readonly engine: StepReport['engine'];
  readonly name: string;
  /** A library's call, and how many of the kernels come before it, if any do. */
  readonly call?: Launch;
  readonly callAt?: number;
  readonly kernels: readonly Kernel[];
  readonly scratch: number;
  /** The part of the scratch that holds what separate steps would have stored, which is no workspace. */
  readonly staged?: number;
}

/** A candidate that has not been built yet, and may turn out not to work. */
export interface CandidateSpec {
  readonly name: string;
  /** Building it runs a compiler, so it is not a first guess. */
  readonly slowToBuild?: boolean;
  readonly notes?: readonly ChoiceNote[];
  build(): Coroutine<Candidate | undefined>;
}

/** Candidates of one kind, best guess first. Listing them asks a library, so it waits until they are wanted. */
export interface Family {
  /** Every spec's name starts with this, and a space. */
  readonly name: string;
  /** How many of its specs the tuner tries. */
  readonly tries: number;
  specs(): Coroutine<CandidateSpec[]>;
}
