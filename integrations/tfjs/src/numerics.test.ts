import * as tf from '@tensorflow/tfjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { configure, keepFloat32, setEngines } from './index.js';

function configured(changes) {
  const before = configure();
  configure(changes);
  onTestFinished(() => void configure(before));
}

const list = (work) => [...tf.tidy(work).dataSync()];
const constant = (shape, value) => tf.tensor(new Float32Array(tf.util.sizeFromShape(shape)).fill(value), shape);
const weight = (shape, value) => tf.variable(constant(shape, value));

describe.each(['fp16', 'bf16'])('under %s', (precision) => {
  const product = () => tf.matMul(constant([2, 8], 1), weight([8, 8], 1));

  test.each([constant, weight])('a mask and a residual keep their range %#', (make) => {
    configured({ precision });
    expect(list(() => tf.softmax(tf.add(product(), make([8], -3.4028235e38))))).toEqual(Array(16).fill(1 / 8));
    expect(list(() => tf.add(product(), make([2, 8], 2e5)))).toEqual(Array(16).fill(200_008));
  });

  test('an outer product is not rounded', () => {
    configured({ precision });
    expect(list(() => tf.outerProduct([1, 3], [2047, 70_001]))).toEqual([2047, 70_001, 6141, 210_003]);
  });

  test.each([2 ** -30, 2 ** 17])('a scale of %d gives what it does unfolded', (scale) => {
    configured({ precision });
    expect(list(() => tf.mul(tf.add(product(), weight([8], 2)), weight([8], scale)))).toEqual(
      Array(16).fill(10 * scale),
    );
  });
});

const dense = (name, value, options) =>
  tf.layers.dense({ name, units: 8, weights: [constant([8, 8], value), constant([8], 0)], ...options });
const conv = (name, value, options) =>
  tf.layers.conv1d({
    name,
    filters: 8,
    kernelSize: 1,
    weights: [constant([1, 8, 8], value), constant([8], 0)],
    ...options,
  });

describe.each([
  ['dense', dense, true],
  ['dense, kernel by kernel,', dense, false],
  ['convolution', conv, true],
])('an overflow in a %s layer', (_, layer, helpers) => {
  function overflowing() {
    configured({ precision: 'fp16', helpers });
    const layers = [layer('first', 1, { inputShape: [2, 8] }), layer('second', 1e4), tf.layers.reLU()];
    const model = tf.sequential({ layers });
    return [model.getLayer('second'), () => list(() => model.predict(constant([1, 2, 8], 1)))[0]];
  }

  test('is traced to it', () => {
    const [, predict] = overflowing();
    expect(predict()).toBe(Infinity);
    configure({ checkRange: true });
    const message = expect.stringMatching(/^The layer 'second' .* left its range/);
    expect(predict).toThrow(expect.objectContaining({ code: 'OVERFLOW', message }));
  });

  test('is cured by keepFloat32, until that is undone', () => {
    const [second, predict] = overflowing();
    expect(predict()).toBe(Infinity);
    keepFloat32(second);
    setEngines(second, { algorithm: 'heuristic' });
    expect(predict()).toBe(640_000);
    keepFloat32(second, false);
    expect(predict()).toBe(Infinity);
  });

  test('is cured in its gradient too', () => {
    const [second] = overflowing();
    const gradient = () => list(() => tf.grad((x) => second.apply(x).sum())(constant([1, 2, 8], 0)))[0];
    expect(gradient()).toBe(Infinity);
    keepFloat32(second);
    expect(gradient()).toBe(80_000);
  });
});

test('outside a layer, checkRange names the kernel', () => {
  configured({ checkRange: true });
  expect(() => list(() => tf.exp(tf.sqrt([1, -1])))).toThrow(/^Sqrt left its range: its result holds NaN/);
});
