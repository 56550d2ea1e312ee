import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { expectAsStock, kernelsOf, numbersOf, sample, seeded, weighed } from '../testing/training.js';

const TARGETS = {
  categoricalCrossentropy: () => tf.softmax(sample([4, 3]).mul(3)),
  sparseCategoricalCrossentropy: () => tf.tensor([0, 2, 1, 2], [4, 1]),
};

function modelWith(loss) {
  const layer = tf.layers.dense({ name: 'out', inputShape: [2], units: 3, activation: 'softmax' });
  const model = seeded(tf.sequential({ layers: [layer] }));
  model.compile({ optimizer: 'sgd', loss, metrics: ['accuracy'] });
  return model;
}

test.each(Object.keys(TARGETS))('%s is as in stock tfjs, for scores that are clamped or do not sum to 1', (name) =>
  expectAsStock(() => {
    const [loss] = modelWith(name).model.lossFunctions;
    const scores = tf.tensor([0.2, 0.3, 0.5, 1, 0, 0, 0.9, 0.8, 0.1, 3, 0.5, 0.25], [4, 3]);
    return numbersOf([loss(TARGETS[name](), scores), tf.grad((p) => weighed(loss(TARGETS[name](), p)))(scores)]);
  }),
);

test.each(Object.keys(TARGETS))('%s trains as in stock tfjs, with weights for the classes', (name) =>
  expectAsStock(async () => {
    const model = modelWith(name);
    const options = { epochs: 3, shuffle: false, verbose: 0, classWeight: { 0: 1, 1: 2, 2: 3 } };
    const { history } = await model.fit(sample([4, 2]), TARGETS[name](), options);
    return [history.loss, history.acc, ...numbersOf(model.getWeights())];
  }),
);

test.each([['categoricalCrossentropy'], [['categoricalCrossentropy']], [{ out: 'categoricalCrossentropy' }]])(
  'the loss %j is one kernel',
  async (loss) => {
    const [[run], scores] = [modelWith(loss).model.lossFunctions, TARGETS.categoricalCrossentropy()];
    expect(await kernelsOf(() => run(scores, scores))).toEqual(['SinterCrossEntropy']);
  },
);
