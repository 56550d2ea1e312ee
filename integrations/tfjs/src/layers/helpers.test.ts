import * as tf from '@tensorflow/tfjs';
import { afterEach, describe, expect, test } from 'vitest';
import { configure, explain } from '../index.js';
import {
  expectAsStock,
  expectClose,
  expectSlopes,
  kernelsOf,
  numbersOf,
  onStock,
  sample,
  seeded,
  weighed,
} from '../testing/training.js';

const { layers } = tf;

afterEach(() => void configure({ helpers: true }));

function modelOf(shape, make) {
  const inputs = tf.input({ batchShape: shape });
  return seeded(tf.model({ inputs, outputs: [make()].flat().reduce((x, layer) => layer.apply(x), inputs) }));
}

/** Outputs, the input's gradient, and the weights and outputs after three steps. */
function history(model, x) {
  const run = (input, training) => model.apply(input, { training });
  const results = numbersOf([run(x, false), tf.grad((input) => weighed(run(input, true)))(x)].flat());
  const optimizer = tf.train.sgd(0.05);
  const variables = model.trainableWeights.map((weight) => weight.read());
  for (let step = 0; step < 3; step++) optimizer.minimize(() => weighed(run(x, true)), false, variables);
  return [...results, ...numbersOf([...model.getWeights(), run(x, false)].flat())];
}

const SEQUENCE = [2, 4, 3];
const fixedMask = (ones, rate) => tf.dropout(ones, rate, null, 7);
const dropped = { dropout: 0.4, recurrentDropout: 0.4, dropoutFunc: fixedMask };

const CASES = {
  dense: [[3, 4], () => layers.dense({ units: 5, activation: 'relu' })],
  'dense of rank 3': [SEQUENCE, () => layers.dense({ units: 2, activation: 'elu', useBias: false })],
  conv1d: [[2, 7, 3], () => layers.conv1d({ filters: 4, kernelSize: 3, strides: 2, padding: 'same' })],
  conv2d: [[2, 6, 5, 3], () => layers.conv2d({ filters: 4, kernelSize: [3, 2], activation: 'relu' })],
  'strided conv2d': [
    [2, 6, 6, 2],
    () => layers.conv2d({ filters: 3, kernelSize: 3, strides: 2, padding: 'same', activation: 'tanh' }),
  ],
  'channels-first conv2d': [
    [2, 3, 5, 4],
    () => layers.conv2d({ filters: 2, kernelSize: 2, dataFormat: 'channelsFirst', activation: 'softmax' }),
  ],
  conv3d: [[1, 4, 3, 4, 2], () => layers.conv3d({ filters: 2, kernelSize: 2, padding: 'same', activation: 'relu' })],
  'batch norm of rank 2': [[6, 3], () => layers.batchNormalization({ momentum: 0.8 })],
  'batch norm and ReLU': [[3, 2, 4, 3], () => [layers.batchNormalization(), layers.reLU()]],
  'convolution and pooling': [
    [2, 7, 7, 2],
    () => [
      layers.conv2d({ filters: 3, kernelSize: 2 }),
      layers.maxPooling2d({ poolSize: 3, strides: 2, padding: 'same' }),
      layers.averagePooling2d({ poolSize: 2, strides: 1 }),
    ],
  ],
  'layer norm': [[3, 5], () => layers.layerNormalization()],
  'layer norm over two axes': [[2, 2, 3, 4], () => layers.layerNormalization({ axis: [2, 3] })],
  lstm: [SEQUENCE, () => layers.lstm({ units: 3 })],
  'lstm with all outputs': [
    SEQUENCE,
    () => layers.lstm({ units: 2, returnSequences: true, returnState: true, recurrentActivation: 'sigmoid' }),
  ],
  'backward lstm without a bias': [
    SEQUENCE,
    () => layers.lstm({ units: 2, returnSequences: true, goBackwards: true, useBias: false, activation: 'relu' }),
  ],
  'lstm with dropout': [SEQUENCE, () => layers.lstm({ units: 3, ...dropped })],
  'stateful lstm': [SEQUENCE, () => layers.lstm({ units: 2, stateful: true, activation: 'softsign' })],
  'lstm of 20 steps': [[1, 20, 2], () => layers.lstm({ units: 2, returnSequences: true })],
  gru: [SEQUENCE, () => layers.gru({ units: 3, returnSequences: true })],
  'gru with dropout': [SEQUENCE, () => layers.gru({ units: 3, activation: 'elu', ...dropped })],
  'simple rnn': [SEQUENCE, () => layers.simpleRNN({ units: 3, activation: 'softplus', returnSequences: true })],
  'linear cell': [SEQUENCE, () => layers.rnn({ cell: layers.simpleRNNCell({ units: 2, activation: 'linear' }) })],
  bidirectional: [SEQUENCE, () => layers.bidirectional({ layer: layers.lstm({ units: 2, returnSequences: true }) })],
};

describe('against stock tfjs', () => {
  test.each(Object.keys(CASES))('%s', async (name) => {
    const [shape, make] = CASES[name];
    const [report] = explain(modelOf(shape, make));
    expect([typeof report.helper, report.declined]).toEqual(['string', undefined]);
    await expectAsStock(() => history(modelOf(shape, make), sample(shape).mul(3)));
  });

  test.each([
    ['lstm', false],
    ['lstm', true],
    ['gru', true],
    ['simpleRNN', false],
  ])('%s with a mask and initial states, backwards: %s', (kind, goBackwards) =>
    expectAsStock(() => {
      const make = () => layers[kind]({ units: 2, returnSequences: true, returnState: true, goBackwards });
      const [, layer] = modelOf(SEQUENCE, make).layers;
      const mask = tf.tensor([1, 0, 1, 0, 0, 1, 1, 1], [2, 4], 'bool');
      const xs = [sample(SEQUENCE), ...(kind === 'lstm' ? [2, 3] : [2]).map((seed) => sample([2, 2], seed))];
      const run = (x, ...initialState) => layer.call(x, { mask, initialState });
      const weights = layer.trainableWeights.map((weight) => weight.read());
      const gradients = tf.grads((...args) => weighed(run(...args.slice(0, xs.length))))([...xs, ...weights]);
      return numbersOf([...run(...xs), ...gradients]);
    }),
  );

  test('an embedding that masks, through fit', () =>
    expectAsStock(async () => {
      const embedding = layers.embedding({ inputDim: 5, outputDim: 3, maskZero: true, inputLength: 4 });
      const model = seeded(tf.sequential({ layers: [embedding, layers.gru({ units: 2 })] }));
      model.compile({ optimizer: 'adam', loss: 'meanSquaredError' });
      const ids = tf.tensor([1, 2, 0, 0, 4, 3, 3, 1, 2, 0, 0, 0], [3, 4]);
      const options = { batchSize: 2, epochs: 2, shuffle: false, verbose: 0, validationData: [ids, sample([3, 2])] };
      const { history } = await model.fit(ids, sample([3, 2]), options);
      return [history.loss, history.val_loss, ...numbersOf(model.getWeights())];
    }));

  test('the gradient of a batch norm with moving statistics', () =>
    expectAsStock(() => {
      const model = modelOf([3, 2, 2, 4], () => layers.batchNormalization());
      const xs = [sample([3, 2, 2, 4]), ...model.trainableWeights.map((weight) => weight.read())];
      return numbersOf(tf.grads((x) => weighed(model.apply(x)))(xs));
    }));

  test('a gradient of a gradient', () =>
    expectAsStock(() => {
      const model = modelOf([3, 4], () => layers.dense({ units: 2, activation: 'relu' }));
      const slope = tf.grad((x) => weighed(model.apply(x).square()));
      return numbersOf([tf.grad((x) => slope(x).square().mean())(sample([3, 4]))]);
    }));

  test('a read and a new weight between the forward and the backward pass', () =>
    expectAsStock(() => {
      const model = modelOf([3, 4], () => layers.dense({ units: 2, activation: 'relu' }));
      const loss = (x) => {
        const y = tf.tidy(() => model.apply(x.square()));
        y.dataSync();
        model.weights[0].write(tf.zeros([4, 2]));
        return weighed(y);
      };
      return numbersOf([tf.grad(loss)(sample([3, 4]))]);
    }));
});

describe('what stock tfjs cannot differentiate', () => {
  test.each([
    ['batch norm of rank 5', [2, 2, 3, 2, 3], () => layers.batchNormalization()],
    ['channels-first batch norm', [2, 3, 2, 4], () => layers.batchNormalization({ axis: 1 })],
    ['batch norm without weights', [6, 3], () => layers.batchNormalization({ scale: false, center: false })],
    ['layer norm of rank 5', [1, 2, 2, 2, 5], () => layers.layerNormalization({ center: false })],
    ['dilated conv2d', [1, 6, 6, 2], () => layers.conv2d({ filters: 2, kernelSize: 2, dilationRate: 2 })],
    ['dilated conv1d', [1, 7, 2], () => layers.conv1d({ filters: 2, kernelSize: 3, dilationRate: 2, padding: 'same' })],
    ['conv3dTranspose', [1, 2, 2, 2, 3], () => layers.conv3dTranspose({ filters: 2, kernelSize: 2, strides: 2 })],
  ])('%s', (_, shape, make) => {
    const [, layer] = modelOf(shape, make).layers;
    const weights = layer.trainableWeights;
    const run = (x, ...values) => {
      for (const [i, weight] of weights.entries()) weight.read = () => values[i];
      return layer.apply(x, { training: true });
    };
    expectSlopes(run, [sample(shape), ...weights.map((weight) => weight.read().clone())]);
  });

  test('batch norm of rank 5 is that of rank 2, in training and after it', async () => {
    const results = (shape) =>
      history(
        modelOf(shape, () => layers.batchNormalization()),
        sample(shape),
      );
    expectClose(results([2, 2, 3, 2, 3]), await onStock(() => results([24, 3])));
  });
});

describe('traps', () => {
  test('the running variance is the biased one', () => {
    const layer = layers.batchNormalization({ momentum: 0.9 });
    layer.apply(tf.tensor([1, 2, 3, 4], [4, 1]), { training: true });
    expectClose(numbersOf(layer.getWeights().slice(2)), [[0.25], [1.025]], 1e-6);
  });

  test.each([
    ['batchNormalization', [4, 1]],
    ['layerNormalization', [1, 4]],
  ])('a large mean does not cancel the variance of %s', (kind, shape) => {
    const y = layers[kind]({ epsilon: 1e-5 }).apply(tf.tensor([40000, 40001, 40002, 40003], shape), { training: true });
    expectClose(numbersOf([y]), [[-1.34164, -0.44721, 0.44721, 1.34164]], 1e-5);
  });

  test('nor does it in a batch large enough to be summed in parts', () => {
    const x = tf.tile(tf.tensor([40000, 40001, 40002, 40003], [4, 1]), [17500, 2]);
    const y = layers.batchNormalization({ epsilon: 1e-5 }).apply(x, { training: true });
    expectClose(numbersOf([y.slice([69996, 1])]), [[-1.34164, -0.44721, 0.44721, 1.34164]], 1e-5);
  });

  test.each([
    [undefined, 0.630149],
    ['sigmoid', 0.608283],
  ])('an LSTM with the gates %s', (recurrentActivation, expected) => {
    const layer = layers.lstm({ units: 1, kernelInitializer: 'ones', recurrentActivation });
    expect(layer.apply(tf.tensor([[[2]]])).dataSync()[0]).toBeCloseTo(expected, 5);
  });
});

describe('declining', () => {
  const fused = async (layer, x) => (await kernelsOf(() => layer.apply(x))).some((name) => name.startsWith('Sinter'));

  test('a helper runs on Sinter alone, and only while the setting is on', async () => {
    const run = () => fused(layers.lstm({ units: 2 }), sample(SEQUENCE));
    expect([await run(), await onStock(run)]).toEqual([true, false]);
    configure({ helpers: false });
    expect(await run()).toBe(false);
    await expectAsStock(() => history(modelOf(SEQUENCE, CASES.lstm[1]), sample(SEQUENCE)));
  });

  test.each([
    ['activation selu', () => layers.gru({ units: 2, activation: 'selu' })],
    ['StackedRNNCells', () => layers.rnn({ cell: [layers.gruCell({ units: 2 }), layers.lstmCell({ units: 2 })] })],
  ])('%s is left to tfjs', async (reason, make) => {
    expect(explain(modelOf(SEQUENCE, make))[0].declined).toContain(reason);
    await expectAsStock(() => history(modelOf(SEQUENCE, make), sample(SEQUENCE)));
  });

  test('a second gradient that reaches back to a layer applied before it is refused', () => {
    const layer = layers.dense({ units: 2 });
    const slopeOf = (x) => {
      const y = layer.apply(x);
      return tf
        .grad(() => y.sum())(x)
        .sum();
    };
    expect(() => tf.grad(slopeOf)(sample([2, 2]))).toThrow('cannot be differentiated again');
  });

  test("bad input gets tfjs's error", () => {
    const run = () => layers.lstm({ units: 2 }).apply(sample(SEQUENCE), { initialState: [sample([2, 2])] });
    expect(run).toThrow('not compatible with cell.stateSize');
  });
});
