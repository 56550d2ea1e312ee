// Runs a published tfjs model on a photo, against tfjs's cpu backend.

import type { Precision } from '@sinter/core';
import * as tf from '@tensorflow/tfjs';
import { type Attempt, attempt, peersFrom, TENSORFLOW, WASM } from '../baselines/other-backends.js';
import { onStockTfjs, type ResultOf } from '../baselines/stock-tfjs.js';
import { onCpuBackend, openSinter, portable } from '../frontends/tfjs-backends.js';
import { loadTrained, type TrainedFiles, type TrainedModel } from '../models/trained.js';
import { relativeError } from '../parity.js';
import { type Repeats, repeat } from '../timing.js';
import type { Case, Context, Measurement } from './case.js';

interface Prepared {
  readonly files: TrainedFiles;
  readonly stock: ResultOf<'runTrained'>;
  /** Taken when the first of the model's cases is measured. */
  attempts?: readonly Attempt[];
}

/** Enough runs for the program to be captured, and too few for it to be tuned, which would take most of the time. */
const ON_GPU: Repeats = { warm: 4, least: 9, most: 9, budget: 0 };
const ON_REFERENCE_DEVICE: Repeats = { warm: 0, least: 1, most: 1, budget: 0 };

const NOTE =
  "The portrait cases are against tfjs's cpu backend, which is timed once, in a worker. Their error is the worst " +
  "of the model's smooth outputs, and their times are from host to host, before tuning.";

async function prepare(model: TrainedModel, { workloads: { assets } }: Context): Promise<Prepared> {
  const { name } = model;
  const read = (file: string) => assets.file(name, file);
  const [json, weights, pixels] = await Promise.all([`${name}.json`, `${name}.bin`, 'portrait.rgb'].map(read));
  const files = { json, weights };
  return { files, stock: await onStockTfjs('runTrained', model, files, pixels) };
}

/** How many rows agree in every column. A class or a cell of the grid that is off by one is far outside `tolerance`. */
function agreeingRows(result: tf.Tensor, reference: ArrayLike<number>, tolerance: number): number {
  const columns = result.shape[result.rank - 1];
  const differing = new Set<number>();
  for (const [at, value] of result.dataSync().entries()) {
    const isNear = Math.abs(value - reference[at]) <= tolerance * Math.max(1, Math.abs(reference[at]));
    if (!isNear) differing.add(Math.floor(at / columns));
  }
  return result.size / columns - differing.size;
}

/**
 * Two near-equal scores may swap on a rounding error, so the picked output need not equal the cpu backend's. It must be
 * what the cpu backend picks from Sinter's own smooth values.
 */
async function checkPicked(name: string, model: TrainedModel, { files, stock }: Prepared, outputs: tf.Tensor[]) {
  const last = outputs.length - 1;
  const smooth = portable(outputs.slice(0, last));
  const expected = await onCpuBackend(async () => {
    const loaded = await loadTrained(model, files);
    const values = tf.tidy(() => loaded.pick(smooth()).dataSync());
    loaded.dispose();
    return values;
  });
  const picked = outputs[last];
  const rows = picked.size / picked.shape[picked.rank - 1];
  const right = agreeingRows(picked, expected, 1e-4);
  const alike = agreeingRows(picked, stock.outputs[last], 1e-2);
  return {
    problems: right === rows ? [] : [`${rows - right} of ${rows} rows of ${model.picked} were picked wrongly`],
    notes: [
      `${name}: ${right} of ${rows} rows of ${model.picked} are what the cpu backend picks from Sinter's scores, ` +
        `and ${alike} are within 1% of the same row of its own run.`,
    ],
  };
}

async function measure(name: string, model: TrainedModel, prepared: Prepared, context: Context): Promise<Measurement> {
  const { files, stock } = prepared;
  const on = (backend: typeof WASM) => attempt(backend, 'trained', model, files, stock.input);
  prepared.attempts ??= context.timesPeers ? [await on(WASM), await on(TENSORFLOW)] : [];
  await openSinter();
  const loaded = await loadTrained(model, files);
  let outputs: tf.Tensor[] = [];
  async function run(): Promise<number> {
    tf.dispose(outputs);
    const start = performance.now();
    outputs = tf.tidy(() => loaded.run(tf.tensor(stock.input, [1, model.side, model.side, 3], model.dtype)));
    await Promise.all(outputs.map((output) => output.data()));
    return performance.now() - start;
  }
  try {
    const time = await repeat(run, context.onGpu ? ON_GPU : ON_REFERENCE_DEVICE);
    const smooth = model.smooth.map((_, i) => outputs[i].dataSync<'float32'>());
    const { peers, notes } = peersFrom(prepared.attempts, smooth);
    const errors = smooth.map((values, i) => relativeError(values, stock.outputs[i]));
    const error = Math.max(...errors, ...peers.map((peer) => peer.error ?? 0));
    const picked = model.picked ? await checkPicked(name, model, prepared, outputs) : undefined;
    const host = { path: 'tfjs cpu backend', milliseconds: stock.milliseconds };
    return { error, time, host, peers, problems: picked?.problems, notes: [NOTE, ...notes, ...(picked?.notes ?? [])] };
  } finally {
    tf.dispose(outputs);
    loaded.dispose();
  }
}

/** A case for each precision. They share one run on the cpu backend. */
export function trainedCases(model: TrainedModel, precisions: readonly Precision[], needsGpu: boolean): Case[] {
  let prepared: Promise<Prepared> | undefined;
  function prepareOnce(context: Context): Promise<Prepared> {
    prepared ??= prepare(model, context);
    return prepared;
  }
  return precisions.map((precision) => {
    const name = `portrait-${model.name}-tfjs-${precision}`;
    return {
      name,
      precision,
      needsGpu,
      prepare: prepareOnce,
      measure: async (context) => measure(name, model, await prepareOnce(context), context),
    };
  });
}
