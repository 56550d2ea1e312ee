import { createRequire } from 'node:module';
import { manifestOf } from '@sinter/runtime/packages';
import type { InferenceSession } from 'onnxruntime-node';
import { type ProviderOptions, register } from './backend.js';
import { checkSupported, copySeenFrom, loadCopy, loadedCopies } from './copies.js';
import type { OnnxRuntime } from './handler.js';

/** The outputs that transformers.js only feeds back in. It keeps the same ones on the GPU when it runs on WebGPU. */
const CACHE_OUTPUTS = /^present[._]/;

/** The attention matrices of Whisper's exports, which it fetches always and reads only for the times of words. */
const ATTENTION_OUTPUTS = /^(?:encoder|decoder|cross)_attentions\./;

export const OUTPUT_OPTIONS = { keepOnDevice: CACHE_OUTPUTS, computeOnRead: ATTENTION_OUTPUTS };

/** The onnxruntime-node that transformers.js has loaded, or will. Loading another would fail in the dynamic linker. */
function hostOfTransformers(): OnnxRuntime {
  const copy = loadedCopies()[0] ?? copySeenFrom(manifestOf('@huggingface/transformers', import.meta.url));
  if (!copy) return createRequire(import.meta.url)('onnxruntime-node');
  const own = copySeenFrom(import.meta.url);
  checkSupported(copy, own?.folder === copy.folder ? undefined : own);
  return loadCopy(copy);
}

/**
 * The `session_options` that put a transformers.js model on Sinter, with its KV cache staying on the GPU. It also
 * registers Sinter with onnxruntime-node.
 *
 * @example
 * const embed = await pipeline('feature-extraction', model, { session_options: forTransformers() });
 */
export function forTransformers(options: Omit<ProviderOptions, 'name'> = {}): InferenceSession.SessionOptions {
  register(hostOfTransformers());
  const provider: ProviderOptions = { ...OUTPUT_OPTIONS, ...options, name: 'sinter' };
  return { executionProviders: [provider] };
}
