// The benchmarks' work through the tensor API.

import * as sn from '@sinter/tensor';
import { currentRuntime, type Job } from './benchmark.js';
import { type Fingerprints, fingerprintOf } from './fingerprint.js';
import { DTYPES, gainOf, inputOf, labelsOf, type ModelWork, networkOf, seed } from './models.js';

/** The reference's input, and another. */
export const SEEDS = [1, 2];

const floatsOf = (x: sn.Tensor) => sn.scope(() => sn.cast(x, 'float32').dataSync() as Float32Array);

const printOf = (tensors: readonly sn.Tensor[]): Float64Array => fingerprintOf(tensors.map(floatsOf));

export const resultOf = (y: sn.Tensor): Fingerprints => ({ result: printOf([y]) });

interface CompiledJob extends Job {
  /** The result of a run on one of the inputs. The next run frees it. */
  call(turn: number): sn.Tensor;
}

/** `owned` is freed with the job. A time is the mean of `burst` runs that are queued together. */
export function compiledJob(
  work: (...operands: sn.Tensor[]) => sn.Tensor,
  inputs: readonly (readonly sn.Tensor[])[],
  { owned = [], burst = 1 }: { readonly owned?: readonly { dispose(): void }[]; readonly burst?: number },
): CompiledJob {
  const compiled = sn.compile(work);
  let latest: sn.Tensor | undefined;
  function call(turn: number): sn.Tensor {
    latest?.dispose();
    latest = compiled(...inputs[turn % inputs.length]);
    return latest;
  }
  return {
    call,
    warmup: async () => compiled.warmup(...inputs[0]),
    async run(turn) {
      sn.synchronize();
      const start = performance.now();
      for (let i = 0; i < burst; i++) call(turn);
      sn.synchronize();
      return (performance.now() - start) / burst;
    },
    results: async () => resultOf(call(0)),
    decoy: inputs.length > 1 ? async () => resultOf(call(1)) : undefined,
    profile: async () => currentRuntime().timeSteps(() => call(0)),
    async dispose() {
      compiled.dispose();
      sn.dispose([inputs, latest]);
      for (const each of owned) each.dispose();
    },
  };
}

export function inferenceJob(work: ModelWork): Job {
  const dtype = DTYPES[work.precision];
  const network = sn.scope(() => seed(networkOf(work, dtype), gainOf(work))).eval();
  const inputs = SEEDS.map((each) => [inputOf(work, dtype, each)]);
  return compiledJob((x) => network.forward(x), inputs, { owned: [network] });
}

const FIRST_BETA = 0.9;

/** A step of Adam on float32 weights, under `autocast` if the precision has 16 bits. GPT-2's clips and decays too. */
export function trainingJob(work: ModelWork): Job {
  const network = sn.scope(() => seed(networkOf(work, 'float32')));
  const isGpt2 = work.model === 'gpt2';
  const optimizer = new sn.optim.AdamW(network, { weightDecay: isGpt2 ? 0.01 : 0, betas: [FIRST_BETA, 0.999] });
  const mixed = work.precision === 'bf16' || work.precision === 'fp16' ? work.precision : 'off';
  const lossOf = (model: typeof network, x: sn.Tensor, labels: sn.Tensor): sn.Tensor =>
    sn.autocast(mixed, () => sn.crossEntropy(model.forward(x), labels));
  function step(x: sn.Tensor, labels: sn.Tensor): sn.Tensor {
    const [loss, gradients] = sn.valueAndGrad(lossOf)(network, x, labels);
    optimizer.step(isGpt2 ? sn.optim.clipByNorm(gradients, 1) : gradients);
    return loss;
  }
  const inputs = SEEDS.map((each) => [inputOf(work, 'float32', each), labelsOf(work, each)]);
  const job = compiledJob(step, inputs, { owned: [network, optimizer] });

  /** Starts again from the seeds, so that it is the tuned and replayed program that is checked. */
  async function results(): Promise<Fingerprints> {
    seed(network);
    const state = optimizer.state();
    sn.scope(() => {
      for (const own of Object.values(state)) if (own !== optimizer.learningRate) own.assign(sn.zerosLike(own));
    });
    const [loss] = floatsOf(job.call(0));
    const parameters = network.parameters();
    const averages = Object.keys(parameters).map((name) => state[`exp_avg.${name}`]);
    // After one step, Adam's running mean is a fixed share of the gradient.
    const gradients = (ofVectors: boolean) =>
      printOf(averages.filter(({ shape }) => (shape.length === 1) === ofVectors)).map((sum) => sum / (1 - FIRST_BETA));
    const statistics = Object.entries(network.state()).flatMap(([name, x]) => (name.includes('running_') ? x : []));
    return {
      loss: fingerprintOf([[loss]]),
      'running statistics': printOf(statistics),
      "matrices' gradients": gradients(false),
      "vectors' gradients": gradients(true),
      'change in the loss': fingerprintOf([[floatsOf(job.call(0))[0] - loss]]),
    };
  }
  return { ...job, results, decoy: undefined };
}
