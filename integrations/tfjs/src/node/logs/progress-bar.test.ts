import * as tf from '@tensorflow/tfjs';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { smallModel } from '../testing/models.js';
import { registerProgressBar } from './progress-bar.js';

registerProgressBar();

const { isTTY } = process.stderr;
const [xs, ys] = [tf.ones([2, 1]), tf.zeros([2, 1])];
let lines = [];

beforeEach(() => {
  lines = [];
  process.stderr.isTTY = false;
  vi.spyOn(console, 'log').mockImplementation((line) => lines.push(line.replace(/^\d+ms \d+us/, 'TIME')));
});
afterEach(() => {
  process.stderr.isTTY = isTTY;
  vi.restoreAllMocks();
});

test('prints two lines an epoch, reads one loss for them, and leaks nothing', async () => {
  const model = smallModel(4, 1);
  const before = tf.memory().numTensors;
  const read = vi.spyOn(tf.backend(), 'read');
  const { history } = await model.fit(xs, ys, { batchSize: 1, epochs: 2 });
  expect(lines).toEqual(['Epoch 1 / 2', 'TIME/step - loss=10.00', 'Epoch 2 / 2', 'TIME/step - loss=0.625']);
  expect(history.loss).toEqual([10, 0.625]);
  expect(read).toHaveBeenCalledTimes(2);
  expect(tf.memory().numTensors).toBe(before);
});

test('is silent with verbose 0', async () => {
  await smallModel(4, 1).fit(xs, ys, { verbose: 0 });
  expect(lines).toEqual([]);
});

test('draws on a terminal, for a data set of unknown length too', async () => {
  process.stderr.isTTY = true;
  const write = vi.spyOn(process.stderr, 'write').mockImplementation(() => true);
  await smallModel(4, 1).fit(xs, ys, { batchSize: 1 });
  const batches = tf.data.generator(function* () {
    yield { xs: xs.clone(), ys: ys.clone() };
  });
  await smallModel(4, 1).fitDataset(batches, { epochs: 1 });
  const drawn = write.mock.calls.join('\n');
  expect(drawn).toMatch(/eta=\d+\.\d ={14}>-{15} loss=16\.00/);
  expect(drawn).toContain('step 1 loss=16.00');
});

test('a subclass of Callback finds numbers in its logs', async () => {
  const losses = [];
  class Recorder extends tf.Callback {
    async onBatchEnd(_, logs) {
      losses.push(logs.loss);
    }
  }
  await smallModel(4, 1).fit(xs, ys, { batchSize: 1, callbacks: [new Recorder()] });
  expect(losses).toEqual([16, 4]);
});

test('lets the event loop turn', async () => {
  const yielded = vi.fn();
  setImmediate(yielded);
  await smallModel(4, 1).fit(xs, ys);
  expect(yielded).toHaveBeenCalled();
});
