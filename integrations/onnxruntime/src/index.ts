import type { InferenceSession } from 'onnxruntime-node';
import { handlerOf } from './backend.js';
import type { Explanation } from './handler.js';

export { configure, type Settings, type Shared } from '@sinter/runtime';
export { type ProviderOptions, register } from './backend.js';
export { fromShared, share } from './gpu-tensors.js';
export type { Explanation } from './handler.js';
export type { NodeReport } from './placement.js';
export { forTransformers } from './transformers.js';
export { type InputShapes, warmup } from './warmup.js';

/** Says where each node of a session runs, why any was left to the CPU provider, and what ran each step. */
export const explain = (session: InferenceSession): Explanation => handlerOf('explain', session).explain();
