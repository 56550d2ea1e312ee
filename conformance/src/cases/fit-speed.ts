// Times a step of `model.fit`, and checks one against stock tfjs at a size that its cpu backend can manage.

import * as tf from '@tensorflow/tfjs';
import { attempt, peersFrom, TENSORFLOW } from '../baselines/other-backends.js';
import { onStockTfjs } from '../baselines/stock-tfjs.js';
import { openSinter, type SinterTfjs } from '../frontends/tfjs-backends.js';
import { compiledModelOf, type Network, noiseFor, type StepTrace, traceStep } from '../models/training.js';
import { relativeError, TOLERANCES } from '../parity.js';
import { scientific } from '../report/format.js';
import { repeat } from '../timing.js';
import type { Case, Context, Measurement } from './case.js';

export interface Sized {
  readonly network: Network;
  readonly batchSize: number;
}

export interface FitSpeed extends Sized, Pick<Case, 'needsGpu' | 'peer' | 'goal'> {
  readonly subject: string;
  /** An even number. */
  readonly stepsPerEpoch: number;
  /** Of each timed call of `fit`. */
  readonly epochs: number;
  /** What is compared with the cpu backend, and how the report words its size. */
  readonly reduced: Sized & { readonly description: string };
}

/**
 * A ReLU or a maximum whose input is rounded to the other side changes a gradient outright. The share of units where
 * that happens grows as the rounding error, and so the gradients' error grows as its square root.
 */
const TF32_GRADIENT_TOLERANCE = Math.sqrt(TOLERANCES.tf32);

const NOTE =
  "The train cases' times are of a step of fit, averaged over a call that ends with the GPU finished; PyTorch's are " +
  "averaged likewise. Their error is of a step's loss and moving statistics, against tfjs's cpu backend. " +
  `Its gradients and the loss after its update must be within ${TOLERANCES.fp32} in fp32, and within ` +
  `${TF32_GRADIENT_TOLERANCE.toFixed(2)} in tf32, where rounding switches ReLUs.`;

function errorsOf(result: StepTrace, stock: StepTrace): { forward: number; backward: number } {
  const statistics = stock.statistics.length > 0 ? relativeError(result.statistics, stock.statistics) : 0;
  return {
    forward: Math.max(relativeError([result.loss], [stock.loss]), statistics),
    backward: Math.max(
      relativeError(result.gradients, stock.gradients),
      relativeError([result.nextLoss], [stock.nextLoss]),
    ),
  };
}

async function checkStep(
  sinter: SinterTfjs,
  { network, batchSize, description }: FitSpeed['reduced'],
  stock: StepTrace,
) {
  sinter.configure({ precision: 'fp32' });
  const inFp32 = errorsOf(await traceStep(network, batchSize), stock);
  sinter.configure({ precision: 'tf32' });
  const { forward, backward } = errorsOf(await traceStep(network, batchSize), stock);
  const exact = Math.max(inFp32.forward, inFp32.backward);
  const problems: string[] = [];
  if (!(exact <= TOLERANCES.fp32)) problems.push(`a step in fp32 is off by ${scientific(exact)}`);
  if (!(backward <= TF32_GRADIENT_TOLERANCE)) problems.push(`the gradients in tf32 are off by ${scientific(backward)}`);
  const note =
    `a step was checked with ${description}, at batch ${batchSize} ` +
    `(${scientific(exact)} in fp32; gradients ${scientific(backward)} in tf32)`;
  return { error: forward, problems, note };
}

async function timeSteps(sinter: SinterTfjs, { network, batchSize, stepsPerEpoch, epochs }: FitSpeed) {
  const model = compiledModelOf(network);
  const { xs, ys } = noiseFor(model, 2 * batchSize, stepsPerEpoch / 2);
  const losses: number[] = [];
  async function fit(epochs: number): Promise<number> {
    sinter.synchronize();
    const start = performance.now();
    const { history } = await model.fit(xs, ys, { batchSize, epochs });
    sinter.synchronize();
    const elapsed = performance.now() - start;
    losses.push(...history.loss.map(Number));
    return elapsed / (epochs * stepsPerEpoch);
  }
  try {
    const start = performance.now();
    await fit(1);
    await sinter.warmup(() => fit(1));
    await fit(epochs);
    const seconds = (performance.now() - start) / 1000;
    const time = await repeat(() => fit(epochs), { warm: 0, least: 3, most: 3, budget: 0 });
    const [first, last] = [losses[0], losses[losses.length - 1]];
    const problems = last < first ? [] : [`the loss went from ${first} to ${last} in the timed runs`];
    const note = `${time.runs} calls of ${epochs * stepsPerEpoch} steps were timed`;
    return { time, problems, note: `${note}, after ${seconds.toFixed(1)} s of warm-up` };
  } finally {
    model.dispose();
    tf.dispose([xs, ys]);
  }
}

export function fitSpeedCase(row: FitSpeed): Case {
  const { subject, needsGpu, peer, goal, reduced } = row;
  const name = `${subject}-tfjs-tf32`;
  let stock: Promise<StepTrace> | undefined;
  function prepare(): Promise<StepTrace> {
    stock ??= onStockTfjs('traceStep', reduced.network, reduced.batchSize);
    return stock;
  }
  async function measure(context: Context): Promise<Measurement> {
    const attempts =
      context.timesPeers && needsGpu ? [await attempt(TENSORFLOW, 'fit', row.network, row.batchSize)] : [];
    const { peers, notes } = peersFrom(attempts, []);
    const sinter = await openSinter();
    const checked = await checkStep(sinter, reduced, await prepare());
    const timed = await timeSteps(sinter, row);
    return {
      error: checked.error,
      time: timed.time,
      peers,
      problems: [...checked.problems, ...timed.problems],
      notes: [NOTE, `${name}: ${timed.note}; ${checked.note}.`, ...notes],
    };
  }
  return { name, precision: 'tf32', needsGpu, peer, goal, prepare, measure };
}
