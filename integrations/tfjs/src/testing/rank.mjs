// One rank of a job, on the built package. It fits a model to its part of each batch, and prints the weights.

import { configure, distributed } from '@sinter/tfjs';
import * as tf from '@tensorflow/tfjs';

configure({ precision: 'fp32' });
const group = await distributed.init();

const weightsOf = (model) => model.getWeights().flatMap((weight) => [...weight.dataSync()]);

/** Only rank 0 of the group starts from the weights that a process alone has. */
async function fit(prepare, ranks, rank) {
  const dense = (units, more) =>
    tf.layers.dense({ units, kernelInitializer: tf.initializers.glorotUniform({ seed: units + rank }), ...more });
  const model = tf.sequential({ layers: [dense(40, { inputShape: [30], activation: 'tanh' }), dense(3)] });
  model.compile({ optimizer: prepare(tf.train.momentum(0.05, 0.9), model), loss: 'meanSquaredError' });
  const start = weightsOf(model);
  const own = (width) =>
    tf
      .range(0, 8 * width)
      .square()
      .sin()
      .reshape([8, width])
      .split(ranks)[rank];
  const data = [own(30), own(3)];
  await model.fit(...data, { epochs: 1, verbose: 0, shuffle: false });
  const tensors = tf.memory().numTensors;
  await model.fit(...data, { epochs: 9, verbose: 0, shuffle: false });
  return { start, weights: weightsOf(model), leaked: tf.memory().numTensors - tensors };
}

const together = await fit((optimizer, model) => group.wrap(optimizer, model), group.size, group.rank);
const alone = group.rank === 0 ? await fit((optimizer) => optimizer, 1, 0) : undefined;
console.log(JSON.stringify({ together, alone }));
