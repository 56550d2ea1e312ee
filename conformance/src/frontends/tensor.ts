import * as sn from '@sinter/tensor';
import type { HostTensor } from '../models/model.js';
import { tensorFunction } from '../models/tensor.js';
import type { OpenRunner } from './frontend.js';

const upload = ({ data, shape }: HostTensor): sn.Tensor => sn.tensor(data, shape);

export const open: OpenRunner = async ({ model, batches }, span) => {
  const weights = Object.fromEntries(Array.from(model.weights, ([name, weight]) => [name, upload(weight)]));
  const classify = sn.compile(tensorFunction(model.architecture, weights));
  const inputs = batches.map(upload);
  let latest: sn.Tensor | undefined;

  function fromHost(batch: number): sn.Tensor {
    const logits = classify(upload(batches[batch]));
    logits.dataSync();
    return logits;
  }

  return {
    warmup: async () => classify.warmup(inputs[0]),
    async run(batch) {
      latest?.dispose();
      sn.synchronize();
      const start = performance.now();
      latest = span === 'host to host' ? sn.scope(() => fromHost(batch)) : classify(inputs[batch]);
      sn.synchronize();
      return performance.now() - start;
    },
    logits: async () => (await latest?.data()) as Float32Array,
    profile: () => [...sn.profile(() => classify(inputs[0])).steps],
    async dispose() {
      classify.dispose();
      sn.dispose([weights, inputs, latest]);
    },
  };
};
