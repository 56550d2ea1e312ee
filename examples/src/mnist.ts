// Trains a convolutional network on MNIST's handwritten digits, and resumes from its checkpoint if there is one.
//
//   node examples/dist/mnist.js FOLDER [--epochs 8] [--batch 128] [--width 32] [--checkpoint FILE]

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { gunzipSync } from 'node:zlib';
import * as sn from '@sinter/tensor';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    epochs: { type: 'string', default: '8' },
    batch: { type: 'string', default: '128' },
    width: { type: 'string', default: '32' },
    checkpoint: { type: 'string' },
  },
});
const [epochs, batch, width] = [flags.epochs, flags.batch, flags.width].map(Number);
const [folder] = positionals;
if (!folder) throw new Error("Give the folder that holds MNIST's four files. examples/README.md says how to get them.");

/** An IDX file of bytes, gzipped or not: its rank is in byte 3, and then come its shape and its data. */
function readIdx(name: string): sn.Tensor {
  const path = join(folder, name);
  const bytes = existsSync(`${path}.gz`) ? gunzipSync(readFileSync(`${path}.gz`)) : readFileSync(path);
  if (bytes.readUIntBE(0, 3) !== 8) throw new Error(`${path} is not an IDX file of bytes`);
  const shape = Array.from({ length: bytes[3] }, (_, axis) => bytes.readUInt32BE(4 + 4 * axis));
  return sn.tensor(bytes.subarray(4 + 4 * shape.length), shape);
}

const [training, testing] = ['train', 't10k'].map((part) => ({
  images: readIdx(`${part}-images-idx3-ubyte`),
  labels: readIdx(`${part}-labels-idx1-ubyte`).cast('int32'),
}));
const steps = Math.floor(training.labels.size / batch);

sn.random.seed(0);
const block = (inputs: number, outputs: number): sn.nn.Layer[] => [
  new sn.nn.Conv2d(inputs, outputs, 5, { bias: false }),
  new sn.nn.BatchNorm(outputs),
  sn.relu,
  (x) => sn.maxPool2d(x, 2),
];
const model = new sn.nn.Sequential(
  (pixels) => pixels.div(255).unsqueeze(1),
  ...block(1, width),
  ...block(width, 2 * width),
  (x) => sn.flatten(x, 1),
  new sn.nn.Dropout(0.25),
  new sn.nn.Linear(2 * width * 4 * 4, 128),
  sn.relu,
  new sn.nn.Linear(128, 10),
);
const optimizer = new sn.optim.AdamW(model, { learningRate: 3e-3, schedule: sn.optim.cosineDecay(epochs * steps) });

const lossAndGradients = sn.valueAndGrad((net: typeof model, images: sn.Tensor, labels: sn.Tensor) =>
  sn.crossEntropy(net.forward(images), labels),
);
const step = sn.compile((rows: sn.Tensor) => {
  const [loss, gradients] = lossAndGradients(model, sn.take(training.images, rows), sn.take(training.labels, rows));
  optimizer.step(gradients);
  return loss;
});
const accuracyOn = sn.compile(({ images, labels }: typeof testing) =>
  model.forward(images).argmax(1).equal(labels).mean(),
);

let done = 0;
if (flags.checkpoint && existsSync(flags.checkpoint)) {
  done = Number((await sn.loadCheckpoint(flags.checkpoint, { model, optimizer })).metadata.epoch);
  console.log(`resuming after epoch ${done}`);
}
for (let epoch = done + 1; epoch <= epochs; epoch++) {
  const [loss, accuracy] = await sn.scope(() => {
    model.train();
    const order = sn.random.permutation(training.labels.size);
    const losses = Array.from({ length: steps }, (_, i) => step(sn.slice(order, 0, i * batch, (i + 1) * batch)));
    model.eval();
    return Promise.all([sn.stack(losses).mean().item(), accuracyOn(testing).item()]);
  });
  console.log(`epoch ${epoch}: loss ${loss.toFixed(4)}, test accuracy ${(100 * accuracy).toFixed(2)}%`);
  if (flags.checkpoint) await sn.saveCheckpoint(flags.checkpoint, { model, optimizer }, { metadata: { epoch } });
}
