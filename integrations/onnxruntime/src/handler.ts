// What stands behind an InferenceSession that asked for 'sinter'.

import type { Precision, StepReport } from '@sinter/core';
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
  explain(): Explanation;
  /** Runs the model on `feeds`, and does all the compiling and tuning for their shapes. */
  warmup(feeds: ort.SessionHandler.FeedsType): Promise<void>;
}
