// What stands behind an InferenceSession that asked for 'sinter'.

import type { Precision, StepReport, Value } from '@sinter/core';
import type { GraphPrograms, Profile, Runtime, Settings, TracedGraph } from '@sinter/runtime';
import type * as ort from 'onnxruntime-node';
import type { DecoderSteps } from './decoder-steps.js';
import type { Eventually } from './eventually.js';
import type { NodeReport } from './placement.js';
import type { Wants } from './selection.js';

/** The parts of onnxruntime-node that Sinter uses. */
export type OnnxRuntime = Pick<typeof ort, 'env' | 'InferenceSession' | 'registerBackend' | 'Tensor'>;

/** Where a session's work runs. */
export interface Explanation {
  /** The device's description, or why there is none. */
  readonly device: string;
  readonly precision: Precision;
  /** The model's nodes after ONNX Runtime's basic optimisations. Empty if there is no device. */
  readonly nodes: readonly NodeReport[];
  /** What ran each step of the programs that the latest run used. Empty before the first run. */
  readonly steps: readonly StepReport[];
  /** For the decoder of a model that was given to `accelerate`: the loop that its latest `generate` took, and why. */
  readonly generate?: { readonly loop: 'device' } | { readonly loop: 'stock'; readonly reason: string };
}

/** A session, for a loop that keeps its tensors on the device. Lists are in the order of the model's inputs or outputs. */
export interface DeviceSession {
  readonly runtime: Runtime;
  readonly settings: Settings;
  /** They go with the session. */
  readonly samplingPrograms: GraphPrograms<TracedGraph>;
  /** Held values of a run's feeds. */
  hold(feeds: ort.SessionHandler.FeedsType): Value[];
  /** Queues a run, and gives held results. The inputs must stay held until it settles. */
  queue(inputs: readonly Value[], wants: Wants): Eventually<readonly (Value | undefined)[]>;
  /** Takes the caches among the inputs of a step as a whole, if it can. */
  openSteps(inputs: readonly Value[], wants: Wants): ReturnType<typeof DecoderSteps.open>;
  /** The tensors that `run` would give for these results, by name. It releases them. */
  tensorsOf(outputs: readonly (Value | undefined)[]): Promise<Record<string, ort.OnnxValue>>;
}

export interface Handler extends ort.InferenceSessionHandler {
  /** A session that found no GPU has none. */
  readonly runtime?: Runtime;
  readonly onDevice?: DeviceSession;
  explain(): Explanation;
  profile(feeds: ort.SessionHandler.FeedsType): Promise<Profile>;
  /** Runs the model on `feeds`, and does all the compiling and tuning for their shapes. */
  warmup(feeds: ort.SessionHandler.FeedsType): Promise<void>;
}
