import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { afterEach, expect, test, vi } from 'vitest';
import { summariesIn } from '../testing/events.js';
import { scratchFolder, smallModel } from '../testing/models.js';
import { crc32c, versionRecord } from './event-format.js';
import { summaryFileWriter } from './summary-writer.js';
import { tensorBoard } from './tensorboard.js';

afterEach(() => vi.useRealTimers());

test("records are framed as TensorBoard's own writer frames them", () => {
  expect(crc32c(Buffer.from('123456789'))).toBe(0xe3069283);
  vi.setSystemTime(1_000_000);
  expect(versionRecord().toString('hex')).toBe(
    '1800000000000000a37f4b22090000000000408f401a0d627261696e2e4576656e743a3273ae6b56',
  );
});

test('scalars and histograms', () => {
  const folder = join(scratchFolder(), 'new run é');
  const writer = summaryFileWriter(folder);
  expect(summaryFileWriter(`${folder}/.`)).toBe(writer);
  writer.scalar('précision', 0.5, 2 ** 40);
  writer.scalar('count', tf.scalar(3, 'int32'), 0);
  writer.histogram('spread', tf.tensor([0, 1, 1, 4, Number.NaN]), 1, 2);
  writer.histogram('same', tf.ones([2, 2]), 1);
  writer.histogram('none', tf.zeros([0]), 1);
  writer.flush();
  expect(summariesIn(folder)).toEqual([
    ['précision', 2 ** 40, 0.5],
    ['count', 0, 3],
    ['spread', 1, [0, 2, 3, 2, 4, 1]],
    ['same', 1, [0.5, 1.5, 4]],
    ['none', 1, []],
  ]);
  expect(() => writer.scalar('loss', tf.ones([2]), 1)).toThrow('not float32 [2]');
  expect(() => writer.scalar('loss', 1)).toThrow("the step of 'loss' must be an integer");
});

test('summaries are written when the queue is full or old', () => {
  vi.useFakeTimers();
  const folder = scratchFolder();
  const writer = summaryFileWriter(folder, 2, 1000);
  for (let step = 0; step < 4; step++) writer.scalar('x', step, step);
  expect(summariesIn(folder)).toHaveLength(3);
  vi.advanceTimersByTime(1000);
  expect(summariesIn(folder)).toHaveLength(4);
});

test('fit logs the runs train and val', async () => {
  const folder = scratchFolder();
  const [xs, ys] = [tf.ones([2, 1]), tf.zeros([2, 1])];
  const callbacks = tensorBoard(folder, { updateFreq: 'batch', histogramFreq: 1 });
  const model = smallModel(4, 1);
  await model.fit(xs, ys, { batchSize: 1, validationData: [xs, ys], callbacks });
  // Each step halves the prediction: 4, 2, 1.
  expect(summariesIn(join(folder, 'train'))).toEqual([
    ['batch_loss', 1, 16],
    ['batch_loss', 2, 4],
    ['epoch_loss', 1, 10],
    [model.weights[0].name, 0, [2, 3, 1]],
    [model.weights[1].name, 0, [-2, -1, 1]],
  ]);
  expect(summariesIn(join(folder, 'val'))).toEqual([['epoch_loss', 1, 1]]);
  expect(() => tensorBoard(folder, { updateFreq: 10 })).toThrow("updateFreq must be 'batch' or 'epoch'");
});
