// Cases that train with `model.fit` and judge what came of it.

import * as tf from '@tensorflow/tfjs';
import type { Assets } from '../assets/assets.js';
import { onCpuBackend, openSinter, portable } from '../frontends/tfjs-backends.js';
import { ballVolumes, compiledModelOf, type Examples, modelOf, type Network } from '../models/training.js';
import { relativeError } from '../parity.js';
import { timingOf } from '../timing.js';
import type { Case, Measurement } from './case.js';

const NOTE =
  "The learn and steady cases' error is of the trained model's logits, against tfjs's cpu backend with the same " +
  'weights. Their time is of a step, averaged over the whole of fit, compiling and tuning included.';

/** The logits' error on the first `rows` of `xs`. */
async function errorOfTrained(network: Network, model: tf.LayersModel, xs: tf.Tensor, rows: number): Promise<number> {
  const logitsOf = (of: tf.LayersModel, x: tf.Tensor) =>
    (of.execute(x, (of.layers[of.layers.length - 1].input as tf.SymbolicTensor).name) as tf.Tensor).dataSync();
  const sample = xs.slice(0, rows);
  const result = tf.tidy(() => logitsOf(model, sample));
  const copies = portable([sample, ...model.getWeights()]);
  sample.dispose();
  const reference = await onCpuBackend(async () => {
    const stock = modelOf(network.kind === 'U-Net' ? { ...network, folded: true } : network);
    const logits = tf.tidy(() => {
      const [x, ...weights] = copies();
      stock.setWeights(weights);
      return logitsOf(stock, x);
    });
    stock.dispose();
    return logits;
  });
  return relativeError(result, reference);
}

export interface Training {
  readonly network: Network;
  readonly examples: (model: tf.LayersModel) => Examples;
  readonly options: tf.ModelFitArgs & { readonly batchSize: number; readonly epochs: number };
  /** How many examples the cpu backend is given. */
  readonly checkedRows: number;
  /** `finding` goes in the report, and is the reason for a failure. */
  readonly judge: (model: tf.LayersModel, losses: number[]) => { finding: string; passed: boolean };
}

export async function measureTraining(name: string, training: Training): Promise<Measurement> {
  const { network, options } = training;
  const sinter = await openSinter();
  const model = compiledModelOf(network);
  const { xs, ys } = training.examples(model);
  try {
    const start = performance.now();
    const { history } = await model.fit(xs, ys, options);
    sinter.synchronize();
    const steps = options.epochs * Math.ceil(xs.shape[0] / options.batchSize);
    const time = timingOf([(performance.now() - start) / steps]);
    const { finding, passed } = training.judge(model, history.loss.map(Number));
    const error = await errorOfTrained(network, model, xs, training.checkedRows);
    return { error, time, problems: passed ? [] : [finding], notes: [NOTE, `${name}: ${finding}.`] };
  } finally {
    model.dispose();
    tf.dispose([xs, ys]);
  }
}

const MNIST_SIDE = 28;

interface Digits {
  readonly pixels: Uint8Array;
  readonly labels: Uint8Array;
}

/** An idx file has a word for its type and one for each axis, and then the bytes. */
async function readDigits(assets: Assets, part: string, count: number): Promise<Digits> {
  const pixels = (await assets.file('mnist', `${part}-images-idx3-ubyte`)).subarray(16);
  const labels = (await assets.file('mnist', `${part}-labels-idx1-ubyte`)).subarray(8);
  if (labels.length !== count || pixels.length !== count * MNIST_SIDE ** 2) {
    throw new Error(`MNIST's ${part} files do not hold ${count} digits`);
  }
  return { pixels, labels };
}

const imagesOf = ({ pixels, labels }: Digits): tf.Tensor =>
  tf.tensor(new Float32Array(pixels), [labels.length, MNIST_SIDE, MNIST_SIDE, 1]).div(255);

/** Counted on the host, so that it rests on no kernel but the model's. */
function accuracyOf(model: tf.LayersModel, digits: Digits): number {
  const rows = tf.tidy(() => (model.predict(imagesOf(digits), { batchSize: 500 }) as tf.Tensor2D).arraySync());
  return rows.filter((row, i) => row.indexOf(Math.max(...row)) === digits.labels[i]).length / rows.length;
}

export function mnistCase({ width, epochs, accuracy }: { width: number; epochs: number; accuracy: number }): Case {
  const name = 'learn-mnist-tfjs-tf32';
  const read = (assets: Assets) =>
    Promise.all([readDigits(assets, 'train', 60_000), readDigits(assets, 't10k', 10_000)]);
  return {
    name,
    precision: 'tf32',
    needsGpu: true,
    prepare: ({ workloads }) => read(workloads.assets),
    async measure({ workloads }) {
      const [train, test] = await read(workloads.assets);
      return measureTraining(name, {
        network: { kind: 'regularised convnet', width, side: MNIST_SIDE },
        examples: () =>
          tf.tidy(() => ({ xs: imagesOf(train), ys: tf.oneHot(Int32Array.from(train.labels), 10, 1, 0, 'float32') })),
        options: { batchSize: 120, epochs },
        checkedRows: 8,
        judge(model) {
          const reached = accuracyOf(model, test);
          const share = `${(100 * reached).toFixed(2)}% of the test set is right after ${epochs} epochs`;
          return { finding: `${share}, and ${100 * accuracy}% must be`, passed: reached >= accuracy };
        },
      });
    },
  };
}

export interface UNetTraining extends Pick<Case, 'needsGpu'> {
  readonly subject: string;
  readonly width: number;
  readonly side: number;
  readonly volumes: number;
  readonly epochs: number;
  /** The last epoch's loss must be under this share of the first's. */
  readonly share: number;
}

export function uNetCase({ subject, needsGpu, width, side, volumes, epochs, share }: UNetTraining): Case {
  const name = `${subject}-tfjs-tf32`;
  const training: Training = {
    network: { kind: 'U-Net', width, side },
    examples: () => ballVolumes(volumes, side),
    options: { batchSize: 2, epochs },
    checkedRows: 1,
    judge(_, losses) {
      const [first, last] = [losses[0], losses[epochs - 1]];
      const fall = `the loss went from ${first.toFixed(3)} to ${last.toFixed(3)} in ${epochs} epochs`;
      const finding = `on ${volumes} made-up volumes of ${side}³, ${fall}, and must end under ${share} of its start`;
      return { finding, passed: last < share * first };
    },
  };
  return { name, precision: 'tf32', needsGpu, prepare: async () => {}, measure: () => measureTraining(name, training) };
}
