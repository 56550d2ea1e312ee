import * as core from '@tensorflow/tfjs-core';
import { expect, test } from 'vitest';
import { explain } from '../index.js';

// The other tests import tfjs first.
test('helpers and gradients reach a tfjs that is imported after the backend has started', async () => {
  expect(core.scalar(1).dataSync()[0]).toBe(1);
  expect([core.getBackend(), core.serialization.SerializationMap.getMap().classNameMap.LSTM]).toEqual([
    'sinter',
    undefined,
  ]);
  const tf = await import('@tensorflow/tfjs');
  const model = tf.sequential({ layers: [tf.layers.lstm({ inputShape: [2, 2], units: 2 })] });
  expect(explain(model)[0].helper).toBe('recurrent');
  // tfjs's own gradient refuses rank 5.
  const slope = tf.grad((x) => x.tile([1, 2, 1, 1, 3]).sum())(tf.ones([1, 1, 1, 1, 1]));
  expect(slope.dataSync()[0]).toBe(6);
});

test("a user's class under a built-in name keeps its own code", async () => {
  const tf = await import('@tensorflow/tfjs');
  class Doubling extends tf.layers.Layer {
    static className = 'Dropout';
    call(x) {
      return x.mul(2);
    }
  }
  tf.serialization.registerClass(Doubling);
  expect(new Doubling({}).apply(tf.tensor([3])).dataSync()[0]).toBe(6);
});
