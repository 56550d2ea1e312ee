import * as stock from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import byDefault, * as tf from './index.js';
import * as random from './random.js';

test('has all of tfjs, by name and as the default export, and computes on Sinter', () => {
  const own = ['default', 'module.exports', 'io', 'version', ...Object.keys(random)];
  const shared = Object.entries(stock).filter(([name]) => !own.includes(name));
  expect(shared.length).toBeGreaterThan(500);
  for (const entry of [{ ...tf }, { ...byDefault }]) {
    expect(shared.filter(([name, value]) => entry[name] !== value)).toEqual([]);
  }
  expect(Object.keys(tf.io)).toEqual([...Object.keys(stock.io), 'fileSystem', 'nodeHTTPRequest']);
  expect(tf.add(1, 2).arraySync()).toBe(3);
  expect(tf.getBackend()).toBe('sinter');
});

test('a SavedModel gets the command that converts it', async () => {
  const advice = /my model.*tensorflowjs_converter --input_format=tf_saved_model.*loadGraphModel/;
  await expect(tf.node.loadSavedModel('my model')).rejects.toThrow(advice);
  await expect(tf.node.getMetaGraphsFromSavedModel('my model')).rejects.toThrow(advice);
});
