import * as tf from '@tensorflow/tfjs';
import { afterEach, expect, test, vi } from 'vitest';
import { configure, stats, synchronize } from './index.js';
import { expectAsStock, expectClose, numbersOf, sample, seeded } from './testing/training.js';
import { whyUnsupported } from './training.js';

const { layers } = tf;
const quiet = { verbose: 0, shuffle: false };

afterEach(() => {
  configure({ precision: 'fp32' });
  vi.restoreAllMocks();
});

function convnet(rate = 0, optimizer = 'adam') {
  const model = tf.sequential({
    layers: [
      layers.conv2d({ inputShape: [5, 5, 1], filters: 3, kernelSize: 2, useBias: false }),
      layers.batchNormalization(),
      layers.reLU(),
      layers.maxPooling2d({ poolSize: 2 }),
      layers.flatten(),
      layers.dropout({ rate }),
      layers.dense({ units: 3, activation: 'softmax' }),
    ],
  });
  seeded(model).compile({ optimizer, loss: 'categoricalCrossentropy' });
  return model;
}

const dataOf = (count) => [sample([count, 5, 5, 1]), tf.softmax(sample([count, 3], 2).mul(4))];

/** The steps of the program that a second call of `step` sends. */
function stepsOf(step) {
  tf.tidy(step);
  return tf.backend().runtime.explain(() => tf.tidy(step));
}

test('fit, fitDataset and trainOnBatch give the losses and weights of stock tfjs', () =>
  expectAsStock(async () => {
    const [model, [xs, ys]] = [convnet(), dataOf(10)];
    const fitted = await model.fit(xs, ys, { ...quiet, batchSize: 4, epochs: 2, validationSplit: 0.2 });
    const streamed = await model.fitDataset(tf.data.array([{ xs, ys }]), { verbose: 0, epochs: 2 });
    const losses = [fitted.history.loss, fitted.history.val_loss, streamed.history.loss];
    return [...losses, [await model.trainOnBatch(xs, ys)], ...numbersOf(model.getWeights())];
  }));

test('a step of fit is one program and a tiny one, and only its new state is kept', async () => {
  const [model, data] = [convnet(0.2), dataOf(80)];
  const fit = () => model.fit(...data, { verbose: 0, batchSize: 4 });
  await fit();
  const before = stats();
  const { device } = tf.backend().runtime;
  const [allocate, upload] = [vi.spyOn(device, 'allocate'), vi.spyOn(device, 'upload')];
  await fit();
  expect(stats().programsCompiled).toBe(before.programsCompiled);
  // The epoch's mean loss takes one more.
  expect(stats().programsRun - before.programsRun).toBeLessThanOrEqual(2 * 20 + 2);
  const sizes = allocate.mock.calls.map(([bytes]) => bytes);
  expect(Math.max(...sizes.filter((bytes) => bytes !== 4 * 80))).toBe(4 * model.layers[6].kernel.read().size);
  expect(Math.max(0, ...upload.mock.calls.map(([, bytes]) => bytes.length))).toBeLessThanOrEqual(4 * 80);
});

test.each([
  ['by itself', (loop) => loop()],
  ['inside one tidy', tf.tidy],
])('a loop that never reads, %s, compiles nothing more and holds memory flat', (_, around) => {
  const [model, [xs, ys]] = [convnet(0.2), dataOf(2)];
  const weights = model.trainableWeights.map((weight) => weight.read());
  const loss = () => tf.losses.meanSquaredError(ys, model.apply(xs, { training: true }));
  const after = (steps) => {
    for (let step = 0; step < steps; step++) model.optimizer.minimize(loss, false, weights);
    const { programsCompiled, programsRun, pendingNodes, memory } = stats();
    return { programsCompiled, programsRun, pendingNodes, used: memory.used, tensors: tf.memory().numTensors };
  };
  around(() => {
    const early = after(3);
    expect(after(300)).toEqual({ ...early, programsRun: early.programsRun + 300, pendingNodes: 0 });
  });
});

test('an LSTM takes one matmul and one kernel for each time step, in each direction', () => {
  const stepsFor = (time) => {
    const [layer, x] = [layers.lstm({ units: 4, returnSequences: true }), sample([3, time, 2])];
    layer.apply(x);
    const [optimizer, weights] = [tf.train.sgd(0.1), layer.trainableWeights.map((weight) => weight.read())];
    return stepsOf(() => void optimizer.minimize(() => layer.apply(x).square().sum(), false, weights));
  };
  const [short, long] = [stepsFor(7), stepsFor(13)];
  const matmuls = (steps) => steps.filter(({ ops }) => ops.startsWith('matmul')).length;
  expect([long.length - short.length, matmuls(long) - matmuls(short)]).toEqual([6 * 4, 6 * 2]);
});

test('predict and evaluate run one program for all their batches, as stock tfjs computes them', async () => {
  const results = (model, [xs, ys]) =>
    numbersOf([model.predict(xs, { batchSize: 2 }), model.evaluate(xs, ys, { batchSize: 2 })]);
  await expectAsStock(() => results(convnet(), dataOf(13)));
  const [model, data] = [convnet(), dataOf(80)];
  const load = vi.spyOn(tf.backend().runtime.device, 'load');
  results(model, data);
  expect(Math.max(...load.mock.calls.map(([program]) => program.steps.length))).toBeLessThan(40);
  expect(load.mock.calls.length).toBeLessThan(10);
});

test('bf16 keeps float32 weights, and follows float32 training', async () => {
  const trained = async (precision) => {
    configure({ precision });
    const model = convnet(0, 'sgd');
    await model.fit(...dataOf(8), { ...quiet, epochs: 3 });
    return numbersOf(model.getWeights());
  };
  const [exact, half] = [await trained('fp32'), await trained('bf16')];
  expect(half).not.toEqual(exact);
  expectClose(half, exact, 5e-2);
  expect(new Uint32Array(Float32Array.from(half[0]).buffer).some((bits) => bits & 0xffff)).toBe(true);
});

test('fp16 training is refused before anything changes', async () => {
  const model = convnet();
  const before = numbersOf(model.getWeights());
  configure({ precision: 'fp16' });
  await expect(model.fit(...dataOf(4), quiet)).rejects.toThrow("Train with the precision 'bf16'");
  synchronize();
  expect(numbersOf(model.getWeights())).toEqual(before);
});

test('only a known release of tfjs is changed', () => {
  expect(whyUnsupported()).toBeUndefined();
  expect(whyUnsupported('4.23.0')).toContain('not 4.23.0');
  expect([whyUnsupported('4.11.0'), whyUnsupported('4.1.0')]).toEqual([
    undefined,
    expect.stringContaining('not 4.1.0'),
  ]);
});
