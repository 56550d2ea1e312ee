import { expect, test, vi } from 'vitest';
import * as tf from './index.js';

test("the name 'tensorflow' selects the same backend, with its helpers, and nothing moves", async () => {
  const printed = vi.spyOn(console, 'warn');
  const [x, backend] = [tf.tensor([[1, 2]]), tf.backend()];
  expect([tf.getBackend(), backend.binding.TF_Version]).toEqual(['sinter', 'sinter']);
  const moves = vi.spyOn(tf.engine(), 'moveData');
  const layer = tf.layers.dense({ units: 1, kernelInitializer: 'ones' });
  for (const name of ['tensorflow', 'sinter']) {
    expect([await tf.setBackend(name), tf.getBackend(), tf.backend() === backend]).toEqual([true, name, true]);
    const { kernelNames, result } = await tf.profile(() => layer.apply(x));
    expect([result.arraySync(), kernelNames]).toEqual([
      [[3]],
      expect.arrayContaining([expect.stringMatching(/^Sinter/)]),
    ]);
  }
  expect([moves.mock.calls, printed.mock.calls]).toEqual([[], []]);
});
