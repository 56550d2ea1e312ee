import { createRequire } from 'node:module';
import type { InferenceSession } from 'onnxruntime-node';
import { type ProviderOptions, register } from './backend.js';

/** The outputs that transformers.js only feeds back in. It keeps the same ones on the GPU when it runs on WebGPU. */
const CACHE_OUTPUTS = /^present[._]/;

/** The attention matrices of Whisper's exports, which it fetches always and reads only for the times of words. */
const ATTENTION_OUTPUTS = /^(?:encoder|decoder|cross)_attentions\./;

/**
 * The `session_options` that put a transformers.js model on Sinter, with its KV cache staying on the GPU. It also
 * registers Sinter with onnxruntime-node.
 *
 * @example
 * const embed = await pipeline('feature-extraction', model, { session_options: forTransformers() });
 */
export function forTransformers(options: Omit<ProviderOptions, 'name'> = {}): InferenceSession.SessionOptions {
  // transformers.js loads it the same way, so this is the very module that it uses.
  register(createRequire(import.meta.url)('onnxruntime-node'));
  const provider: ProviderOptions = {
    keepOnDevice: CACHE_OUTPUTS,
    computeOnRead: ATTENTION_OUTPUTS,
    ...options,
    name: 'sinter',
  };
  return { executionProviders: [provider] };
}
