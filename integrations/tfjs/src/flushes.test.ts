import * as tf from '@tensorflow/tfjs';
import { beforeEach, expect, test } from 'vitest';
import { type RuntimeStats, stats, synchronize } from './index.js';
import { sample } from './testing/training.js';

/** How many programs `work` ran and compiled. */
function countsOf(work: () => unknown): { run: number; compiled: number } {
  const before = stats() as RuntimeStats;
  work();
  const after = stats() as RuntimeStats;
  return { run: after.programsRun - before.programsRun, compiled: after.programsCompiled - before.programsCompiled };
}

const x = sample([40, 40]);
beforeEach(synchronize);

test('bare ops wait, and a read outside any tidy sends them all as one program', () => {
  let results: tf.Tensor[] = [];
  const record = () => {
    results = [x.exp(), x.softmax(), tf.logSigmoid(x), tf.moments(x).variance];
  };
  expect(countsOf(record).run).toBe(0);
  expect(countsOf(() => results[0].dataSync()).run).toBe(1);
  expect(stats()?.pendingNodes).toBe(0);
});

test('only the outermost tidy sends, and it computes nothing that it disposed of', () => {
  expect(countsOf(() => tf.tidy(() => tf.tidy(() => x.exp()).add(tf.tidy(() => x.sin())))).run).toBe(1);
  expect(countsOf(() => tf.tidy(() => void x.exp())).run).toBe(0);
});

test('a tidy that throws still counts as ended', () => {
  expect(() => tf.tidy(() => x.reshape([3]))).toThrow();
  expect(countsOf(() => tf.tidy(() => x.cos())).run).toBe(1);
});

test('the forward and backward halves of a gradient are one program', () => {
  const w = tf.variable(x);
  expect(countsOf(() => tf.variableGrads(() => w.tanh().sum(), [w])).run).toBe(1);
});

test('a read inside a tidy computes only what it needs', () => {
  tf.tidy(() => {
    x.exp();
    x.sum().dataSync();
    expect(stats()?.pendingNodes).toBeGreaterThan(0);
  });
});

test('reading a small integer tensor sends nothing', () => {
  x.exp();
  const read = () => expect(tf.tensor1d([2, 3, 4], 'int32').slice(1).prod().arraySync()).toBe(12);
  expect(countsOf(read).run).toBe(0);
});

test('the end of a task sends what is pending', async () => {
  x.exp();
  await new Promise(setImmediate);
  expect(stats()?.pendingNodes).toBe(0);
});

test.each([8, 2000])('numbers that change from step to step compile nothing, in batches of %i', (size) => {
  const data = tf.range(0, 5 * size).reshape([-1, 1]);
  synchronize();
  const step = (i: number) =>
    tf.tidy(() => {
      const batch = data
        .slice(i * size, size)
        .add(tf.fill([1], i))
        .mul(i + 1);
      return batch
        .add(tf.range(i, i + 1))
        .clipByValue(-2.5, 1e6 + i)
        .min();
    });
  step(0);
  const later = () => {
    for (let i = 1; i < 5; i++) expect(step(i).arraySync()).toBe((i * size + i) * (i + 1) + i);
  };
  expect(countsOf(later)).toEqual({ run: 4, compiled: 0 });
});

test('each predict of a model is the same one program', () => {
  const { conv2d, batchNormalization, reLU, maxPooling2d, globalAveragePooling2d, dense } = tf.layers;
  const layers = [conv2d({ inputShape: [8, 8, 3], filters: 8, kernelSize: 3 }), batchNormalization(), reLU()];
  const model = tf.sequential({
    layers: [...layers, maxPooling2d({}), globalAveragePooling2d({}), dense({ units: 2 })],
  });
  synchronize();
  const predict = (seed: number) => countsOf(() => model.predict(sample([64, 8, 8, 3], seed)));
  expect([predict(1), predict(2)]).toEqual([
    { run: 1, compiled: 1 },
    { run: 1, compiled: 0 },
  ]);
});
