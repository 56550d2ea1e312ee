import { parentPort, workerData } from 'node:worker_threads';
import * as tf from '@tensorflow/tfjs';
import { inputOf, loadTrained, type TrainedFiles, type TrainedModel } from '../models/trained.js';
import { traceStep } from '../models/training.js';

async function runTrained(model: TrainedModel, files: TrainedFiles, pixels: Uint8Array) {
  const loaded = await loadTrained(model, files);
  const image = inputOf(model, pixels);
  const start = performance.now();
  const outputs = loaded.run(image).map((output) => output.dataSync());
  return { input: image.dataSync(), outputs, milliseconds: performance.now() - start };
}

const JOBS = { runTrained, traceStep };

export type Jobs = typeof JOBS;

async function work({ job, given }: { job: keyof Jobs; given: unknown[] }): Promise<unknown> {
  // This drops the banner that recommends tfjs-node.
  tf.env().set('PROD', true);
  await tf.setBackend('cpu');
  return Reflect.apply(JOBS[job], undefined, given);
}

void work(workerData).then((result) => parentPort?.postMessage(result));
