import * as tf from '@tensorflow/tfjs';
import { expect, vi } from 'vitest';
import { scratchFolder, smallModel } from './models.js';

/** Makes the calls that tfjs-node 4.22 makes as it loads, in its order. The real one needs TensorFlow's library. */
export function loadFakeTfjsNode() {
  const used = vi.fn();
  const router = (url) =>
    [url].flat().every((each) => each.startsWith('file://')) ? { load: used, save: used } : null;
  class ProgbarLogger extends tf.CustomCallback {
    RENDER_THROTTLE_MS = 50;
    constructor() {
      super({ onEpochBegin: used });
    }
  }
  tf.registerBackend('tensorflow', () => new tf.MathBackendCPU(), 3);
  tf.setBackend('tensorflow');
  tf.io.registerLoadRouter(router);
  tf.io.registerSaveRouter(router);
  tf.registerCallbackConstructor(1, ProgbarLogger);
  return used;
}

export async function expectSinterInCharge(usedTfjsNode) {
  expect(tf.getBackend()).toBe('sinter');
  expect(tf.io.getLoadHandlers('file://a/model.json')).toHaveLength(1);
  expect(tf.io.getSaveHandlers('file://a')).toHaveLength(1);

  const folder = scratchFolder();
  const model = smallModel(3);
  await model.save(`file://${folder}`);
  const loaded = await tf.loadLayersModel(`file://${folder}/model.json`);
  expect(loaded.getWeights()[0].arraySync()).toEqual([[3], [3]]);

  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  await model.fit(tf.ones([2, 2]), tf.ones([2, 1]));
  expect(log.mock.calls.filter(([line]) => line === 'Epoch 1 / 1')).toHaveLength(1);
  expect(usedTfjsNode).not.toHaveBeenCalled();

  await tf.setBackend('tensorflow');
  expect(tf.getBackend()).toBe('tensorflow');
}
