import { findRuntime } from '@sinter/runtime';
import * as tf from '@tensorflow/tfjs';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { configure, memory, profile, resetPeakMemory, setEngines, synchronize, trim, withEngines } from './index.js';
import { numbersOf, onStock, sample } from './testing/training.js';

const { layers } = tf;
const KINDS = ['conv', 'convData', 'convFilter'];

afterEach(() => vi.restoreAllMocks());

function configured(changes) {
  const before = configure();
  configure(changes);
  onTestFinished(() => void configure(before));
}

/** The kind and the workspace limit of each convolution that `work` has compiled. */
async function convolutionsOf(work) {
  synchronize();
  const load = vi.spyOn(findRuntime().device, 'load').mockClear();
  await work();
  synchronize();
  const ops = load.mock.calls.flatMap(([{ steps }]) => steps.flatMap(({ body }) => body.nodes.map(({ op }) => op)));
  return ops
    .flatMap(({ kind, workspaceLimit }) => (/^conv/.test(kind) ? `${kind} ${workspaceLimit ?? '-'}` : []))
    .sort();
}

test('withEngines reaches the convolutions inside it and their gradients, and no others', async () => {
  const [x, w] = [sample([1, 7, 7, 2]), sample([2, 2, 2, 2])];
  const plain = (input, filter) => tf.conv2d(input, filter, 1, 'valid');
  const fused = (input, filter) => tf.fused.conv2d({ x: input, filter, strides: 1, pad: 'valid', activation: 'relu' });
  const loss = (input, filter) => {
    const inner = () => withEngines({ workspaceLimit: '2 KB' }, () => fused(input, filter));
    return plain(
      withEngines({ workspaceLimit: 1 }, () => plain(inner(), filter)),
      filter,
    )
      .square()
      .sum();
  };
  const expected = KINDS.flatMap((kind) => ['-', 1, 2000].map((own) => `${kind} ${own}`));
  expect(await convolutionsOf(() => tf.tidy(() => tf.grads(loss)([x, w])))).toEqual(expected);
});

test.each([
  ['conv2d', true],
  ['conv2d', false],
  ['depthwiseConv2d', true],
  ['conv2dTranspose', true],
])('setEngines reaches one %s layer in fit, with helpers %s', async (kind, helpers) => {
  configured({ helpers });
  const alike = () => layers[kind]({ inputShape: [4, 4, 2], filters: 2, kernelSize: 3, padding: 'same' });
  const model = tf.sequential({ layers: [alike(), alike(), alike()] });
  const workspaceLimit = kind.length + helpers;
  setEngines(model.layers[1], { workspaceLimit });
  model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
  const x = sample([2, 4, 4, 2]);
  const found = await convolutionsOf(() => model.trainOnBatch(x, x));
  expect(found.filter((each) => !each.endsWith('-'))).toEqual(KINDS.map((each) => `${each} ${workspaceLimit}`));
  expect(found).toHaveLength(8);
});

test('a model that has predicted already follows later settings, with the same results', async () => {
  const model = tf.sequential({ layers: [layers.conv2d({ inputShape: [5, 3, 1], filters: 2, kernelSize: 2 })] });
  const x = sample([1, 5, 3, 1]);
  const predict = () => numbersOf([model.predict(x)]);
  const expected = predict();
  expect(await convolutionsOf(() => withEngines({ workspaceLimit: 5 }, predict))).toEqual(['conv 5']);
  setEngines(model.layers[0], { workspaceLimit: 6 });
  expect(await convolutionsOf(predict)).toEqual(['conv 6']);
  expect(predict()).toEqual(expected);
  expect(JSON.stringify(model.toJSON())).not.toMatch(/workspace/i);
});

test('wrong engine settings, work and layers are refused', () => {
  const layer = layers.conv2d({ inputShape: [2, 2, 1], filters: 1, kernelSize: 1 });
  expect(() => setEngines(layer, { workspace: 1 })).toThrow(/any of algorithm, workspaceLimit, deterministic, cudnn/);
  expect(() => withEngines({ algorithm: 'quick' }, () => {})).toThrow(/withEngines: algorithm must be one of fastest/);
  expect(() => withEngines({}, async () => {})).toThrow(/synchronous/);
  expect(() => withEngines({})).toThrow(/a function/);
  for (const wrong of [undefined, 'conv', {}, tf.sequential({ layers: [layer] })]) {
    expect(() => setEngines(wrong, {})).toThrow(/takes one layer/);
  }
});

test('work beyond the memory limit throws when it is read, and the next job works', () => {
  synchronize();
  trim();
  const { used } = memory();
  configured({ memoryLimit: used + 2 ** 26 });
  resetPeakMemory();
  const row = sample([1, 5000]);
  const table = tf.tidy(() => row.add(row.transpose()));
  expect(() => table.dataSync()).toThrow(expect.objectContaining({ code: 'OUT_OF_MEMORY' }));
  expect(tf.tidy(() => row.mul(0).add(1).sum().dataSync()[0])).toBe(5000);
  tf.dispose([row, table]);
  expect(memory().peak).toBeLessThan(used + 2 ** 20);
  expect(memory().used).toBe(used);
});

test('profile covers synchronous and asynchronous work, and frees what it returns', async () => {
  const x = sample([40, 40]);
  const { numTensors } = tf.memory();
  const work = () => tf.matMul(x, x);
  for (const { steps } of [profile(work), await profile(async () => work())]) {
    expect(steps).toMatchObject([{ ops: 'matmul' }]);
  }
  expect(tf.memory().numTensors).toBe(numTensors);
  await onStock(() => expect(() => profile(work)).toThrow("the backend is 'cpu'"));
});
