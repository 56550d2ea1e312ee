import { invalid } from '@sinter/core';
import type { InferenceSession } from 'onnxruntime-node';
import { createBackend, handlerOf } from './backend.js';
import type { Explanation, OnnxRuntime } from './handler.js';

export { configure, type Settings } from '@sinter/runtime';
export type { ProviderOptions } from './backend.js';
export type { Explanation } from './handler.js';
export type { NodeReport } from './placement.js';
export { type InputShapes, warmup } from './warmup.js';

const registered = new WeakSet<OnnxRuntime['registerBackend']>();

/**
 * Adds the execution provider `sinter` to onnxruntime-node. Only sessions that name it first in `executionProviders`
 * use it. Calling this again does nothing.
 */
export function register(ort: OnnxRuntime): void {
  if (typeof ort?.registerBackend !== 'function') invalid('register', "it takes the module 'onnxruntime-node'");
  if (registered.has(ort.registerBackend)) return;
  // A negative priority keeps it from sessions that name no provider.
  ort.registerBackend('sinter', createBackend(ort), -1);
  registered.add(ort.registerBackend);
}

/** Says where each node of a session runs, why any was left to the CPU provider, and what ran each step. */
export const explain = (session: InferenceSession): Explanation => handlerOf('explain', session).explain();
