import type { StepReport } from '@sinter/core';
import type { HostTensor, Model } from '../models/model.js';

export type Step = StepReport & { readonly milliseconds?: number };

/** A model and the batches that it takes in turn, all of one shape. */
export interface Workload {
  readonly model: Model;
  readonly batches: readonly HostTensor[];
}

/** A workload, loaded through one frontend in the current precision. */
export interface Runner {
  /** Does all compiling and tuning. */
  warmup(): Promise<void>;
  /** Runs one batch, and gives the milliseconds from the call to the end of its work. */
  run(batch: number): Promise<number>;
  /** The logits of the latest run. */
  logits(): Promise<Float32Array>;
  /** What runs each step, with times where the frontend can take them. */
  profile(): Step[];
  dispose(): Promise<void>;
}

/** Whether a run includes copying its input to the device and its result back. */
export type Span = 'host to host' | 'on the device';

export type OpenRunner = (workload: Workload, span: Span) => Promise<Runner>;

/** Each frontend is loaded when it is first used, so that a fault in one leaves the others' cases running. */
export const FRONTENDS = {
  tfjs: async () => (await import('./tfjs.js')).open,
  onnxruntime: async () => (await import('./onnxruntime.js')).open,
  tensor: async () => (await import('./tensor.js')).open,
} satisfies Record<string, () => Promise<OpenRunner>>;

export type FrontendName = keyof typeof FRONTENDS;

export const FRONTEND_NAMES = Object.keys(FRONTENDS) as FrontendName[];
