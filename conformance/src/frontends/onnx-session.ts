import * as ort from 'onnxruntime-node';
import type { HostTensor } from '../models/model.js';
import { INPUT, OUTPUT } from '../models/onnx.js';
import type { Runner } from './frontend.js';

/** Runs a session of any provider, always from host to host. */
export function sessionRunner(
  session: ort.InferenceSession,
  batches: readonly HostTensor[],
): Pick<Runner, 'run' | 'logits' | 'dispose'> {
  const feeds = batches.map(({ data, shape }) => ({ [INPUT]: new ort.Tensor('float32', data, shape) }));
  let latest: ort.InferenceSession.ReturnType = {};
  return {
    async run(batch) {
      const start = performance.now();
      latest = await session.run(feeds[batch]);
      return performance.now() - start;
    },
    logits: async () => latest[OUTPUT].data as Float32Array,
    dispose: () => session.release(),
  };
}
