import stock from '@tensorflow/tfjs';
import { afterEach, expect, test, vi } from 'vitest';
import { stats } from '../index.js';
import tf from './index.js';

afterEach(() => vi.restoreAllMocks());

const N = 20_000;
const ones = tf.tensor(new Float32Array(N).fill(1));
const sorted = (tensor) => Float64Array.from(tensor.dataSync()).sort();

/** Kolmogorov and Smirnov's statistic: the most by which the two samples' distributions differ. */
function gap(a, b) {
  let most = 0;
  for (let [i, j] = [0, 0]; i < N && j < N; most = Math.max(most, Math.abs(i - j) / N)) {
    const x = Math.min(a[i], b[j]);
    while (a[i] === x) i++;
    while (b[j] === x) j++;
  }
  return most;
}

const CALLS = [
  ['randomNormal', [[N], 3, 2, 'float32']],
  ['randomNormal', [[N], -1, 3, 'int32']],
  ['randomStandardNormal', [[N], undefined]],
  ['truncatedNormal', [[N], 1, 0.5, undefined]],
  ['randomUniform', [[N], -2, 5, undefined]],
  ['randomUniformInt', [[N], -3, 4]],
  ['dropout', [ones, 0.25, undefined]],
];

test.each(CALLS)("%s draws on the device, from tfjs's distribution", (name, args) => {
  const expected = stock[name](...args, 7);
  const theirs = sorted(expected);
  const written = vi.spyOn(tf.backend(), 'write');
  const before = tf.memory().numTensors;
  const ours = tf[name](...args);
  expect([ours.dtype, ours.shape, tf.memory().numTensors]).toEqual([expected.dtype, [N], before + 1]);
  expect(written).not.toHaveBeenCalled();
  // Samples of one distribution exceed this about once in 10⁸ tries.
  expect(gap(sorted(ours), theirs)).toBeLessThan(0.031);
  const { programsCompiled } = stats();
  expect(tf[name](...args).dataSync()).not.toEqual(ours.dataSync());
  expect(stats().programsCompiled).toBe(programsCompiled);
});

test.each(CALLS)("%s with a seed gives tfjs's values", (name, args) => {
  expect(tf[name](...args, 7).dataSync()).toEqual(stock[name](...args, 7).dataSync());
});

test('truncated numbers reach two deviations, and none lies beyond or piles up there', () => {
  const draws = sorted(tf.truncatedNormal([N]).abs());
  expect(draws.at(-1)).toSatisfy((x) => x > 1.99 && x <= 2);
  expect(draws.at(-10)).toBeLessThan(1.9999);
});

test('dropout follows a noise shape, and has a gradient', () => {
  let y;
  const slope = tf.grad((x) => {
    y = tf.keep(tf.dropout(x, 0.5, [null, 1]));
    return y.sum();
  })(tf.ones([40, 3]));
  expect(new Set(y.arraySync().map(String))).toEqual(new Set(['0,0,0', '2,2,2']));
  expect(slope.arraySync()).toEqual(y.arraySync());
});

test("bad arguments get tfjs's errors", () => {
  expect(() => tf.randomNormal([-40])).toThrow(/positive integers/);
  expect(() => tf.randomNormal([40], 0, 1, 'bool')).toThrow(/Unsupported data type/);
  expect(() => tf.dropout(ones, 1)).toThrow(/rate must be/);
});
