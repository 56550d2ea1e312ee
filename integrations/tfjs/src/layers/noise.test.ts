import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { stats } from '../index.js';
import { kernelsOf, onStock } from '../testing/training.js';

const { layers } = tf;
const train = (layer, shape = [100, 100]) => layer.apply(tf.ones(shape), { training: true });
const valuesOf = (tensor) => [...tensor.dataSync()];

test('dropout drops its share, scales the rest, and passes the same mask to the gradient', async () => {
  const layer = layers.dropout({ rate: 0.2 });
  let y: tf.Tensor;
  const slope = tf.grad((x) => {
    y = tf.keep(layer.apply(x, { training: true }));
    return y.sum();
  })(tf.ones([100, 100]));
  expect(new Set(valuesOf(y))).toEqual(new Set([0, 1.25]));
  expect(y.equal(0).mean().dataSync()[0]).toBeCloseTo(0.2, 1.5);
  expect(valuesOf(slope)).toEqual(valuesOf(y));
  expect(await kernelsOf(() => train(layer))).toContain('SinterDropoutMask');
  expect(new Set(valuesOf(layer.apply(tf.ones([9, 9]))))).toEqual(new Set([1]));
});

test('each step has a new mask, from the same program', () => {
  const layer = layers.dropout({ rate: 0.5 });
  const step = () => valuesOf(train(layer, [8, 8])).join();
  const masks = [step()];
  const { programsCompiled } = stats();
  for (let i = 0; i < 9; i++) masks.push(step());
  expect(new Set(masks).size).toBe(10);
  expect(stats().programsCompiled).toBe(programsCompiled);
});

test('a seed repeats its mask', () => {
  const maskOf = (seed) => valuesOf(train(layers.dropout({ rate: 0.5, seed }), [8, 8])).join();
  expect(new Set([0, 1, 1.5, 0, 1, 1.5].map(maskOf)).size).toBe(3);
});

test('a noise shape shares the mask along an axis', () => {
  for (const layer of [
    layers.spatialDropout1d({ rate: 0.5 }),
    layers.dropout({ rate: 0.5, noiseShape: [8, 1, null] }),
  ]) {
    const y = train(layer, [8, 5, 8]);
    expect(valuesOf(y.max(1))).toEqual(valuesOf(y.min(1)));
    expect(new Set(valuesOf(y))).toEqual(new Set([0, 2]));
  }
});

test("a recurrent layer's masks are new at each step, and absent after training", () => {
  const layer = layers.lstm({ units: 8, dropout: 0.5, recurrentDropout: 0.5 });
  const run = (training) => valuesOf(layer.apply(tf.ones([4, 2, 8]), { training })).join();
  expect(new Set([true, true, false, false].map(run)).size).toBe(3);
});

test.each([
  ['gaussianNoise', { stddev: 2 }],
  ['gaussianDropout', { rate: 0.3 }],
  ['alphaDropout', { rate: 0.3 }],
])('%s has the mean and the deviation of stock tfjs', async (kind, options) => {
  const moments = () => {
    const { mean, variance } = tf.moments(train(layers[kind](options), [200, 200]));
    return [mean.dataSync()[0], Math.sqrt(variance.dataSync()[0])];
  };
  const [[mean, deviation], expected] = [moments(), await onStock(moments)];
  // Six standard errors of a difference between two samples of 40,000.
  const allowed = (6 * Math.SQRT2 * expected[1]) / 200;
  expect(Math.abs(mean - expected[0])).toBeLessThan(allowed);
  expect(Math.abs(deviation - expected[1])).toBeLessThan(allowed);
});
