import { findRuntime } from '@sinter/runtime';
import { synchronize, warmup } from '@sinter/tfjs';
import * as tf from '@tensorflow/tfjs';
import { channelsLast, layersModel } from '../models/tfjs.js';
import type { OpenRunner } from './frontend.js';

export const open: OpenRunner = async ({ model, batches }, span) => {
  await tf.ready();
  const runtime = findRuntime();
  if (!runtime || tf.getBackend() !== 'sinter') throw new Error(`tfjs chose the backend '${tf.getBackend()}'`);
  const network = layersModel(model);
  const uploads = batches.map(channelsLast);
  const inputs = uploads.map((upload) => upload());
  const predict = (x: tf.Tensor): tf.Tensor => network.predict(x) as tf.Tensor;
  let latest: tf.Tensor | undefined;

  function fromHost(batch: number): tf.Tensor {
    const x = uploads[batch]();
    const logits = predict(x);
    x.dispose();
    logits.dataSync();
    return logits;
  }

  return {
    warmup: async () => warmup(() => predict(inputs[0])),
    async run(batch) {
      latest?.dispose();
      synchronize();
      const start = performance.now();
      latest = span === 'host to host' ? fromHost(batch) : predict(inputs[batch]);
      synchronize();
      return performance.now() - start;
    },
    logits: async () => (await latest?.data()) as Float32Array,
    profile() {
      latest?.dispose();
      return runtime.timeSteps(() => {
        latest = predict(inputs[0]);
      });
    },
    async dispose() {
      network.dispose();
      tf.dispose([inputs, latest]);
    },
  };
};
