import { parentPort, workerData } from 'node:worker_threads';
import * as tf from '@tensorflow/tfjs';
import { channelsLast, layersModel } from '../models/tfjs.js';
import { repeat } from '../timing.js';
import type { TfjsCpuJob, TfjsCpuResult } from './tfjs-cpu.js';

async function measure({ model, image }: TfjsCpuJob): Promise<TfjsCpuResult> {
  // This drops the banner that recommends tfjs-node.
  tf.env().set('PROD', true);
  await tf.setBackend('cpu');
  const network = layersModel(model);
  const upload = channelsLast(image);
  let logits: number[] = [];
  async function run(): Promise<number> {
    const start = performance.now();
    logits = tf.tidy(() => Array.from((network.predict(upload()) as tf.Tensor).dataSync()));
    return performance.now() - start;
  }
  const time = await repeat(run, { warm: 0, least: 1, most: 9, budget: 1000 });
  return { logits, time, measuredAt: new Date().toISOString() };
}

void measure(workerData).then((result) => parentPort?.postMessage(result));
