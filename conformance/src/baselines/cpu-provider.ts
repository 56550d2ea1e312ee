// ONNX Runtime's CPU provider: the reference of every frontend, and the default path of two.

import * as ort from 'onnxruntime-node';
import type { Workload } from '../frontends/frontend.js';
import { sessionRunner } from '../frontends/onnx-session.js';
import { rowsOf } from '../models/images.js';
import type { HostTensor, Model } from '../models/model.js';
import { onnxModel } from '../models/onnx.js';
import { longestStall, repeat, type Timing } from '../timing.js';

/** Of each batch. */
const MAX_ROWS = 8;

export interface Reference {
  /** The rows of each batch that were computed. The first and the last are among them. */
  readonly rows: readonly number[];
  /** For each batch, the logits of those rows. */
  readonly logits: readonly Float32Array[];
}

export interface CpuProviderTiming {
  readonly time: Timing;
  readonly stall: number;
}

/** A session's threads spin between runs, so none is left open while something else is timed. */
async function withRunner<Result>(
  model: Model,
  batches: readonly HostTensor[],
  use: (runner: ReturnType<typeof sessionRunner>) => Promise<Result>,
): Promise<Result> {
  const session = await ort.InferenceSession.create(onnxModel(model), { executionProviders: ['cpu'] });
  const runner = sessionRunner(session, batches);
  return use(runner).finally(runner.dispose);
}

export function referenceOf({ model, batches }: Workload): Promise<Reference> {
  const size = batches[0].shape[0];
  const count = Math.min(size, MAX_ROWS);
  const rows = Array.from({ length: count }, (_, i) => (i === 0 ? 0 : Math.round((i * (size - 1)) / (count - 1))));
  const samples = batches.map((batch) => rowsOf(batch, rows));
  return withRunner(model, samples, async (runner) => {
    const logits: Float32Array[] = [];
    for (const batch of samples.keys()) {
      await runner.run(batch);
      logits.push(await runner.logits());
    }
    return { rows, logits };
  });
}

export const timeCpuProvider = ({ model, batches }: Workload): Promise<CpuProviderTiming> =>
  withRunner(model, batches, async (runner) => {
    const run = (turn: number): Promise<number> => runner.run(turn % batches.length);
    const time = await repeat(run, { warm: 2, least: 3, most: 30, budget: 1500 });
    return { time, stall: await longestStall(run, { warm: 0, least: 1, most: 10, budget: 200 }) };
  });
