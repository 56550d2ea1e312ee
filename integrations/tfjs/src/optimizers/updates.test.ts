import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { stats } from '../index.js';
import { expectAsStock, expectClose, kernelsOf, numbersOf, onStock, sample } from '../testing/training.js';

const OPTIMIZERS = {
  sgd: () => tf.train.sgd(0.1),
  momentum: () => tf.train.momentum(0.1, 0.9),
  nesterov: () => tf.train.momentum(0.1, 0.9, true),
  adagrad: () => tf.train.adagrad(0.1, 0.3),
  adadelta: () => tf.train.adadelta(0.5, 0.9, 1e-2),
  rmsprop: () => tf.train.rmsprop(0.05, 0.8, 0.5),
  'centred rmsprop': () => tf.train.rmsprop(0.05, 0.8, 0.5, 1e-5, true),
  adam: () => tf.train.adam(0.1),
  adamax: () => tf.train.adamax(0.1, 0.9, 0.99, undefined, 0.3),
};

/** Three weights, of which the loss ignores the second. */
function problem() {
  tf.disposeVariables();
  const weights = [[5, 4], [2], []].map((shape, i) => tf.variable(sample(shape, 1 + i), true, `w${i}`));
  const loss = () => weights[0].mul(weights[2]).sub(3).square().mean();
  return { weights, loss };
}

test.each(Object.keys(OPTIMIZERS))('%s has the weights, state and names of stock tfjs', async (name) => {
  const run = async () => {
    const { weights, loss } = problem();
    let optimizer = OPTIMIZERS[name]();
    const steps = () => [0, 1, 2].map(() => optimizer.minimize(loss, true, weights));
    const losses = steps();
    // tfjs cannot save Adamax.
    const saved = name === 'adamax' ? [] : await optimizer.getWeights();
    const state = numbersOf(saved.map(({ tensor }) => tensor));
    if (saved.length > 0) {
      optimizer = OPTIMIZERS[name]();
      await optimizer.setWeights(saved);
    }
    losses.push(...steps());
    const numbers = [[optimizer.iterations], ...state, ...numbersOf([...losses, ...weights])];
    return { numbers, names: saved.map((entry) => entry.name) };
  };
  const [actual, expected] = [await run(), await onStock(run)];
  expect(actual.names).toEqual(expected.names);
  expectClose(actual.numbers, expected.numbers, 1e-5);
});

test.each(Object.keys(OPTIMIZERS))('%s is one kernel, and leaks nothing', async (name) => {
  const { weights } = problem();
  const gradients = Object.fromEntries(weights.map((weight) => [weight.name, sample(weight.shape)]));
  const optimizer = OPTIMIZERS[name]();
  optimizer.applyGradients(gradients);
  const { numTensors, numBytesInGPU } = tf.memory();
  expect(await kernelsOf(() => optimizer.applyGradients(gradients))).toEqual(['SinterUpdate']);
  expect(tf.memory()).toMatchObject({ numTensors, numBytesInGPU });
});

test.each(['sgd', 'adam'])('a schedule for the learning rate of %s compiles nothing', async (name) => {
  const compiled = new Set();
  await expectAsStock(() => {
    const { weights, loss } = problem();
    const optimizer = OPTIMIZERS[name]();
    for (let step = 1; step <= 8; step++) {
      if (name === 'sgd') optimizer.setLearningRate(0.1 / step);
      else optimizer.learningRate = 0.1 / step;
      optimizer.minimize(loss, false, weights);
      if (step >= 2 && tf.getBackend() === 'sinter') compiled.add(stats().programsCompiled);
    }
    return numbersOf(weights);
  });
  expect(compiled.size).toBe(1);
});

test('a gradient that broadcasts is left to tfjs', () =>
  expectAsStock(() => {
    const { weights } = problem();
    tf.train.adam(0.1).applyGradients({ w0: sample([4]) });
    return numbersOf(weights);
  }));

test('a result from before an update keeps the old weights', () => {
  tf.disposeVariables();
  const weight = tf.variable(tf.fill([100], 1));
  const before = weight.mul(2);
  tf.train.sgd(1).minimize(() => weight.sum());
  expect([before.dataSync()[0], weight.dataSync()[0]]).toEqual([2, 0]);
});

test("a user's optimiser keeps the tensors that it makes", () => {
  class Counting extends tf.SGDOptimizer {
    applyGradients(gradients) {
      this.count = tf.add(this.count ?? 0, 1);
      super.applyGradients(gradients);
    }
  }
  const { loss } = problem();
  const optimizer = new Counting(0.1);
  for (let step = 0; step < 3; step++) optimizer.minimize(loss);
  expect(optimizer.count.dataSync()[0]).toBe(3);
});
