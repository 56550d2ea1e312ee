// Runs one job on a peer, in a process where Sinter was never imported and a crash harms nothing.

import { createRequire } from 'node:module';
import { messageOf } from '@sinter/core';
import type * as TfTypes from '@tensorflow/tfjs';
import type { HostTensor, Model } from '../models/model.js';
import type { TrainedFiles, TrainedModel } from '../models/trained.js';
import type { Network } from '../models/training.js';
import { type Repeats, repeat, type Timing } from '../timing.js';

export interface BackendResult {
  readonly time: Timing;
  readonly outputs: readonly ArrayLike<number>[];
}

const REPEATS: Repeats = { warm: 1, least: 3, most: 30, budget: 1000 };

/** `work` gives its outputs on the host. */
async function timed(work: () => Promise<ArrayLike<number>[]>): Promise<BackendResult> {
  let outputs: ArrayLike<number>[] = [];
  const time = await repeat(async () => {
    const start = performance.now();
    outputs = await work();
    return performance.now() - start;
  }, REPEATS);
  return { time, outputs };
}

/** `backend` is `wasm`, or the path of tfjs-node. */
async function tfjsOn(backend: string): Promise<typeof TfTypes> {
  const tf = await import('@tensorflow/tfjs');
  tf.env().set('PROD', true);
  createRequire(import.meta.url)(backend === 'wasm' ? '@tensorflow/tfjs-backend-wasm' : backend);
  const name = backend === 'wasm' ? 'wasm' : 'tensorflow';
  if (!(await tf.setBackend(name))) throw new Error(`tfjs could not start its ${name} backend`);
  return tf;
}

const JOBS = {
  async predict(backend: string, model: Model, images: HostTensor): Promise<BackendResult> {
    const tf = await tfjsOn(backend);
    const { channelsLast, layersModel } = await import('../models/tfjs.js');
    const [network, upload] = [layersModel(model), channelsLast(images)];
    return timed(async () => tf.tidy(() => [(network.predict(upload()) as TfTypes.Tensor).dataSync()]));
  },

  async trained(backend: string, model: TrainedModel, files: TrainedFiles, input: TfTypes.TypedArray) {
    const tf = await tfjsOn(backend);
    const loaded = await (await import('../models/trained.js')).loadTrained(model, files);
    const image = () => tf.tensor(input, [1, model.side, model.side, 3], model.dtype);
    return timed(async () => tf.tidy(() => loaded.run(image()).map((output) => output.dataSync())));
  },

  /** One step of `fit`. */
  async fit(backend: string, network: Network, batchSize: number): Promise<BackendResult> {
    await tfjsOn(backend);
    const { compiledModelOf, noiseFor } = await import('../models/training.js');
    const model = compiledModelOf(network);
    const { xs, ys } = noiseFor(model, batchSize);
    return timed(async () => [(await model.fit(xs, ys, { batchSize, verbose: 0 })).history.loss.map(Number)]);
  },

  /** A model of one input and one output, through one of ONNX Runtime's providers. */
  async session(provider: string, model: Uint8Array | string, input: Float32Array | BigInt64Array, dims: number[]) {
    const ort = await import('onnxruntime-node');
    const session = await ort.InferenceSession.create(model as string, { executionProviders: [provider] });
    const x = input instanceof Float32Array ? new ort.Tensor(input, dims) : new ort.Tensor(input, dims);
    const feeds = { [session.inputNames[0]]: x };
    return timed(async () => [(await session.run(feeds))[session.outputNames[0]].data as Float32Array]);
  },
};

export type BackendJobs = typeof JOBS;

process.once('message', async ({ job, given }: { job: keyof BackendJobs; given: unknown[] }) => {
  const answer = await Reflect.apply(JOBS[job], undefined, given).catch((error: unknown) => messageOf(error));
  process.send?.(answer, () => process.exit());
});
