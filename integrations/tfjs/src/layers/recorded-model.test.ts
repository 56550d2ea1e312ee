import * as tf from '@tensorflow/tfjs';
import { expect, test, vi } from 'vitest';
import { expectAsStock, numbersOf, sample, seeded } from '../testing/training.js';

const convnet = () =>
  seeded(
    tf.sequential({
      layers: [
        tf.layers.conv2d({ inputShape: [6, 6, 2], filters: 4, kernelSize: 3, activation: 'relu' }),
        tf.layers.batchNormalization(),
        tf.layers.dropout({ rate: 0.5 }),
        tf.layers.flatten(),
        tf.layers.dense({ units: 3, activation: 'softmax' }),
      ],
    }),
  );

const predictions = (model, ...batches) =>
  numbersOf(batches.map((batch, i) => model.predict(sample([batch, 6, 6, 2], i))));

test('a repeated predict walks no layer, and leaks nothing', () => {
  const model = convnet();
  const x = sample([2, 6, 6, 2]);
  for (let i = 0; i < 2; i++) model.predict(x).dispose();
  const call = vi.spyOn(Object.getPrototypeOf(model.layers[3]), 'call');
  const before = tf.memory().numTensors;
  model.predict(x).dispose();
  expect(call).not.toHaveBeenCalled();
  expect(tf.memory().numTensors).toBe(before);
  model.predict(sample([3, 6, 6, 2]));
  expect(call).toHaveBeenCalledOnce();
  call.mockRestore();
});

test('each input, batch size and set of weights gives its own result', () =>
  expectAsStock(() => {
    const model = convnet();
    const before = predictions(model, 2, 2, 2, 5, 70, 140);
    model.setWeights(model.getWeights().map((weight) => weight.mul(1.5)));
    return [...before, ...predictions(model, 2, 5)];
  }));

test('weights that share their data at first may part later', () =>
  expectAsStock(() => {
    const model = convnet();
    const [gamma, beta] = model.layers[1].weights;
    beta.write(gamma.read());
    const before = predictions(model, 2, 2);
    beta.write(sample([4], 9));
    return [...before, ...predictions(model, 2)];
  }));

test('a change to a layer is noticed', () =>
  expectAsStock(() => {
    const model = convnet();
    const before = predictions(model, 2, 2);
    model.layers[4].activation = model.layers[0].activation;
    return [...before, ...predictions(model, 2)];
  }));

test('integer inputs, which the host holds, are not baked in', () =>
  expectAsStock(() => {
    const model = tf.sequential({
      layers: [tf.layers.reshape({ inputShape: [2], dtype: 'int32', targetShape: [1, 2] })],
    });
    return numbersOf([1, 2, 3].map((n) => model.predict(tf.tensor2d([[n, -n]], [1, 2], 'int32'))));
  }));

test("hooks and users' layers run at every call", () => {
  const seen = vi.fn((inputs) => [inputs].flat()[0].clone());
  class Watcher extends tf.layers.Layer {
    static className = 'Watcher';
    call(inputs) {
      return seen(inputs);
    }
  }
  const watched = tf.sequential({ layers: [new Watcher({ inputShape: [6, 6, 2] })] });
  predictions(watched, 2, 2, 2);
  expect(seen).toHaveBeenCalledTimes(3);

  const [hooked, hook] = [convnet(), vi.fn()];
  predictions(hooked, 2, 2);
  hooked.layers[3].setCallHook(hook);
  predictions(hooked, 2, 2, 2);
  expect(hook).toHaveBeenCalledTimes(3);
});

test("a disposed model gets tfjs's own error", () => {
  const model = convnet();
  predictions(model, 2, 2);
  model.dispose();
  expect(() => predictions(model, 2)).toThrow(/already disposed/);
});

const functional = () => {
  const input = tf.input({ shape: [6, 6, 2] });
  const pooled = tf.layers.maxPooling2d({ poolSize: [2, 2], strides: [1, 1] }).apply(input);
  const inner = tf.sequential({ layers: [tf.layers.zeroPadding2d({ inputShape: [5, 5, 2], padding: 1 })] });
  const outputs = tf.layers.dense({ units: 2, activation: 'tanh' }).apply(inner.apply(pooled));
  return seeded(tf.model({ inputs: input, outputs }));
};

test.for([
  ['new outputs', (model) => Object.assign(model, { outputs: [model.layers[1].output] })],
  ['an output that is replaced', (model) => model.outputs.splice(0, 1, model.layers[1].output)],
  ['a stride', (model) => model.layers[1].strides.fill(2, 0, 1)],
  ["an inner model's padding", (model) => model.layers[2].layers[0].padding[0].fill(0)],
  ["an activation's method", (model) => Object.assign(model.layers[3].activation, { apply: (x) => x.neg() })],
])('a recording does not outlive %s', ([, change]) =>
  expectAsStock(() => {
    const model = functional();
    // Without it, tfjs rejects the shapes that the changes bring about.
    for (const layer of [...model.layers, ...model.layers[2].layers]) layer.batchInputShape = layer.inputSpec = null;
    const before = predictions(model, 2, 2);
    change(model);
    return [...before, ...predictions(model, 2, 2)];
  }),
);

test('the weights of a layer that the model does not list stay inputs', () =>
  expectAsStock(() => {
    const [model, head] = [functional(), tf.layers.dense({ units: 1, kernelInitializer: 'ones' })];
    model.outputs = [head.apply(model.outputs[0])];
    const before = predictions(model, 2, 2);
    head.setWeights(head.getWeights().map((weight) => weight.add(1)));
    return [...before, ...predictions(model, 2)];
  }));
