import { type Precision, SinterError } from '@sinter/core';
import type { InferenceSession, InferenceSessionHandler } from 'onnxruntime-node';
import type { Handler, OnnxRuntime } from './handler.js';

/** A handler that passes every call on to another session. */
export const handlerOver = (session: InferenceSession): InferenceSessionHandler => ({
  inputNames: session.inputNames,
  outputNames: session.outputNames,
  inputMetadata: session.inputMetadata,
  outputMetadata: session.outputMetadata,
  run: (feeds, fetches, runOptions) => session.run(feeds, fetches, runOptions),
  dispose: () => session.release(),
  startProfiling: () => session.startProfiling(),
  endProfiling: () => session.endProfiling(),
});

/** With no GPU, the session is an ordinary one on the stock binding's CPU provider. */
export async function createCpuHandler(
  ort: OnnxRuntime,
  model: string | Uint8Array,
  options: InferenceSession.SessionOptions,
  { cause, precision }: { cause: string; precision: Precision },
): Promise<Handler> {
  const { preferredOutputLocation: _, ...onHost } = options;
  const session = await ort.InferenceSession.create(model as Uint8Array, { ...onHost, executionProviders: ['cpu'] });
  return {
    ...handlerOver(session),
    explain: () => ({ device: `none, so ONNX Runtime's CPU provider: ${cause}`, precision, nodes: [], steps: [] }),
    profile: () => Promise.reject(new SinterError('NO_GPU', `profile: the session runs on the CPU provider: ${cause}`)),
    async warmup(feeds) {
      await session.run(feeds);
    },
  };
}
