import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { onTestFinished } from 'vitest';

/** A folder that is removed when the test ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-node-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** One dense layer, every weight of whose kernel is `weight`. */
export function smallModel(weight, inputs = 2) {
  const kernelInitializer = tf.initializers.constant({ value: weight });
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [inputs], kernelInitializer })] });
  model.compile({ optimizer: tf.train.sgd(0.125), loss: 'meanSquaredError' });
  return model;
}
