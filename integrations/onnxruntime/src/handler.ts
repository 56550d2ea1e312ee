// What stands behind an InferenceSession that asked for 'sinter'.

import type { Precision, StepReport } from '@sinter/core';
import type { Profile, Runtime } from '@sinter/runtime';
import type * as ort from 'onnxruntime-node';
import type { NodeReport } from './placement.js';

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
}

export interface Handler extends ort.InferenceSessionHandler {
  /** A session that found no GPU has none. */
  readonly runtime?: Runtime;
  explain(): Explanation;
  profile(feeds: ort.SessionHandler.FeedsType): Promise<Profile>;
  /** Runs the model on `feeds`, and does all the compiling and tuning for their shapes. */
  warmup(feeds: ort.SessionHandler.FeedsType): Promise<void>;
}
