// A user's model, as `bench` and `explain` see it whatever its host.

import type { DType, HostArray, StepReport } from '@sinter/core';

/** An open axis has a name, which may be empty. `shape` is absent if not even the rank is known. */
export interface InputSpec {
  readonly name: string;
  readonly dtype: string;
  readonly shape?: readonly (number | string)[];
}

export interface NamedArray {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly data: HostArray;
}

/** Runs from the host's memory to the host's memory. */
export type Run = (inputs: readonly NamedArray[]) => Promise<NamedArray[]>;

export interface Placement {
  /** `part` names the layer that a step belongs to, if that is known. */
  readonly steps: readonly (StepReport & { readonly part?: string })[];
  /** What ran on the host's CPU path. */
  readonly onHost: readonly { readonly op: string; readonly name?: string; readonly reason?: string }[];
  readonly notes: readonly string[];
}

export interface Model {
  readonly inputs: readonly InputSpec[];
  /** The host's default path, for people. */
  readonly baseline: string;
  readonly run: Run;
  warmup(inputs: readonly NamedArray[]): Promise<void>;
  /** What `explain` can say without a run, which is all but the steps. */
  claims(): Placement;
  explain(inputs: readonly NamedArray[]): Promise<Placement>;
  /** Runs the model under the setting `checkRange`, which the caller has turned on. */
  runChecked(inputs: readonly NamedArray[]): Promise<unknown>;
  /** How to keep a part of the model in float32, for people. */
  readonly cure: string;
  /** Loads the model again for the host's default path. After this, only the result and `runChecked` may be used. */
  openBaseline(): Promise<Run>;
}
