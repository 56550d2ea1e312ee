import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { configure, explain } from './index.js';
import { numbersOf, onStock, sample } from './testing/training.js';

const { layers } = tf;

class Distinct extends layers.Layer {
  static className = 'Distinct';
  call([x]) {
    return x.add(tf.unique(x.flatten()).values.sum());
  }
}

test('says what ran each layer, and why a helper declined', () => {
  const inner = tf.sequential({ layers: [layers.gru({ inputShape: [4, 2], units: 2, activation: 'selu' })] });
  const first = layers.conv1d({ inputShape: [6, 3], filters: 2, kernelSize: 3, activation: 'relu' });
  const model = tf.sequential({ layers: [first, inner, new Distinct({})] });
  const { numTensors } = tf.memory();
  const [conv, gru, distinct, ...rest] = explain(model);
  expect(conv).toMatchObject({ name: first.name, helper: 'convolution', declined: undefined, host: [] });
  expect(conv.steps.map(({ ops }) => ops)).toContain('conv+bias+relu');
  expect(gru).toMatchObject({ className: 'GRU', helper: undefined, declined: 'its cell has the activation selu' });
  expect(gru.steps.length).toBeGreaterThan(4);
  expect([distinct.host, rest]).toEqual([['Unique'], []]);
  expect([tf.memory().numTensors, Object.hasOwn(first, 'apply')]).toEqual([numTensors, false]);

  configure({ helpers: false });
  expect(explain(model)[0].declined).toContain("'helpers' is off");
  configure({ helpers: true });
});

test("leaves a stateful layer's states as they were", () => {
  const layer = layers.lstm({ batchInputShape: [2, 3, 2], units: 2, stateful: true });
  const model = tf.sequential({ layers: [layer] });
  model.predict(sample([2, 3, 2]));
  const before = numbersOf(layer.states);
  explain(model, sample([2, 3, 2]));
  expect(numbersOf(layer.states)).toEqual(before);
});

test('asks for what it lacks', async () => {
  const model = tf.sequential({ layers: [layers.lstm({ inputShape: [null, 2], units: 2 })] });
  expect(() => explain(model)).toThrow('pass inputs');
  expect(explain(model, sample([1, 3, 2]))[0].helper).toBe('recurrent');
  expect(() => explain({})).toThrow('takes a layers model');
  await onStock(() => expect(() => explain(model)).toThrow("the backend is 'cpu'"));
});
