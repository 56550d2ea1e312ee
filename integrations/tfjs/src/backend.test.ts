import { createRequire } from 'node:module';
import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import type { SinterBackend, SinterMemoryInfo } from './backend.js';
import { configure, stats, synchronize, warmup } from './index.js';
import { onStock, sample } from './testing/training.js';

const backend = () => tf.backend() as SinterBackend;
const bytesOnDevice = () => (tf.memory() as SinterMemoryInfo).numBytesInGPU;

test('import and require share one engine, on which Sinter is the backend', () => {
  tf.scalar(1).dispose();
  const required = createRequire(import.meta.url)('@tensorflow/tfjs');
  expect(required.engine()).toBe(tf.engine());
  expect(required.getBackend()).toBe('sinter');
});

describe('data', () => {
  test('is counted exactly, and freed with its last tensor', () => {
    const compute = (a: tf.Tensor, b: tf.Tensor) => tf.tidy(() => a.square().add(b));
    // A cached program may keep a little memory of its own, so it is made before the count.
    const rehearsal = tf.tidy(() => tf.variable(sample([64, 64])));
    tf.dispose([compute(rehearsal, rehearsal), rehearsal]);
    const [ids, bytes] = [backend().numDataIds(), bytesOnDevice()];
    const x = sample([64, 64]);
    const shared = [x.clone(), x.reshape([-1]), x.expandDims(0), tf.variable(x)];
    expect(backend().refCount(x.dataId)).toBe(5);
    expect(backend().numDataIds()).toBe(ids + 1);
    const y = compute(x, shared[3]);
    tf.dispose([x, ...shared]);
    expect(backend().refCount(x.dataId)).toBe(0);
    expect(bytesOnDevice()).toBeGreaterThan(bytes);
    y.dispose();
    expect([backend().numDataIds(), bytesOnDevice(), stats()?.pendingNodes]).toEqual([ids, bytes, 0]);
  });

  test('is not leaked by a kernel that throws', () => {
    const [x, row] = [sample([6, 4]), tf.tensor1d([6], 'int32')];
    const before = [backend().numDataIds(), stats()?.pendingNodes];
    expect(() => tf.gather(x, row)).toThrow();
    expect(() => tf.gatherND(x, row)).toThrow();
    expect(() => tf.fill([-1], 2)).toThrow();
    expect([backend().numDataIds(), stats()?.pendingNodes]).toEqual(before);
  });

  test('is copied on the way in and out', () => {
    const source = Float32Array.of(1, 2);
    const x = tf.tensor(source);
    source[0] = 9;
    x.dataSync()[1] = 9;
    expect(x.arraySync()).toEqual([1, 2]);
  });

  test('outlives an assignment to the variable that it was computed from', () => {
    const w = tf.variable(tf.tensor1d([1, 2]));
    const y = w.mul(10);
    w.assign(tf.tensor1d([3, 4]));
    expect([y.arraySync(), w.arraySync()]).toEqual([
      [10, 20],
      [3, 4],
    ]);
  });

  test('may be disposed of while it is being read', async () => {
    const y = tf.tidy(() => tf.ones([5000]).mul(3));
    const reading = y.data();
    y.dispose();
    expect([...new Set(await reading)]).toEqual([3]);
  });

  test('moves between backends with its references', async () => {
    const [x, text] = await onStock(() => [tf.tensor1d([1, 2]), tf.tensor1d(['a', 'é'])]);
    const copy = await onStock(() => x.clone());
    const y = x.add(1);
    expect(backend().refCount(x.dataId)).toBe(2);
    expect(text.reshape([2, 1]).arraySync()).toEqual([['a'], ['é']]);
    expect(await onStock(() => y.mul(copy).arraySync())).toEqual([2, 6]);
    expect(backend().refCount(y.dataId)).toBe(0);
  });

  test('takes any byte but 0 as true', () => {
    expect(tf.tensor(Uint8Array.of(0, 2), [2], 'bool').toInt().arraySync()).toEqual([0, 1]);
  });
});

describe('weights', () => {
  const opsOf = (work: () => tf.Tensor) => {
    const results: tf.Tensor[] = [];
    const steps = backend().runtime.explain(() => void results.push(tf.tidy(work)));
    tf.dispose(results);
    return steps.map(({ ops }) => ops);
  };
  const block = (x: tf.Tensor, [filter, mean, variance]: tf.Tensor[]) =>
    tf.batchNorm(tf.conv2d(x as tf.Tensor4D, filter as tf.Tensor4D, 1, 'same'), mean, variance).relu();
  const weights = () => [sample([3, 3, 8, 8]), sample([8]), tf.tensor1d([1, 2, 3, 4, 5, 6, 7, 8])];

  test('that are variables, or written outside any tidy, are folded into one step', () => {
    const [x, lasting] = [sample([1, 9, 9, 8]), weights()];
    const variables = tf.tidy(() => weights().map((weight) => tf.variable(weight)));
    expect(opsOf(() => block(x, lasting))).toHaveLength(1);
    expect(opsOf(() => block(x, variables))).toHaveLength(1);
    expect(opsOf(() => block(x, weights())).length).toBeGreaterThan(1);
  });

  test('are transformed again when they change', () => {
    const [x, filter] = [tf.ones([1, 1, 1, 2]), tf.variable(tf.ones([1, 1, 2, 2]))];
    const run = () =>
      tf.tidy(() => tf.conv2d(x as tf.Tensor4D, filter as tf.Tensor4D, 1, 'same').flatten()).arraySync();
    expect(run()).toEqual([2, 2]);
    filter.assign(tf.tensor([1, 2, 3, 4], [1, 1, 2, 2]));
    expect(run()).toEqual([4, 6]);
  });
});

test('time and profile count the work that the kernels record', async () => {
  const x = sample([64, 64]);
  synchronize();
  const runs = stats()?.programsRun as number;
  const { kernelMs } = await tf.time(() => void x.matMul(x));
  expect(kernelMs).toBeGreaterThan(0);
  expect(stats()?.programsRun).toBe(runs + 1);
  const { kernels } = await tf.profile(() => x.exp().sum());
  expect(kernels.map(({ name }) => name)).toEqual(['Exp', 'Sum']);
  for (const { kernelTimeMs } of kernels) expect(kernelTimeMs).toBeGreaterThan(0);
});

test('warmup waits for asynchronous work, and disposes of its result', async () => {
  const result = tf.ones([3]);
  await warmup(async () => result);
  expect(result.isDisposed).toBe(true);
  await expect(warmup(() => Promise.reject(new Error('failed')))).rejects.toThrow('failed');
});

test('warmup compiles ahead, and disposes of what the work returns', () => {
  const x = sample([7, 11]);
  const work = () => tf.tidy(() => x.sin().sum(1));
  const [tensors, compiled] = [tf.memory().numTensors, stats()?.programsCompiled as number];
  synchronize();
  warmup(work);
  const warmed = stats()?.programsCompiled as number;
  expect(warmed).toBeGreaterThan(compiled);
  expect(tf.memory().numTensors).toBe(tensors);
  work();
  expect(stats()?.programsCompiled).toBe(warmed);
});

test('a kernel on the host is counted, and strict refuses it', () => {
  const x = tf.tensor1d([1, 1, 2]);
  expect(tf.unique(x).values.arraySync()).toEqual([1, 2]);
  expect(tf.concat([tf.tensor1d(['a']), tf.tensor1d(['b'])]).arraySync()).toEqual(['a', 'b']);
  expect(stats()?.fallbacks).toMatchObject({ Unique: 1, Concat: 1 });
  configure({ strict: true });
  try {
    expect(() => tf.unique(x)).toThrow(/Unique would run on the host's CPU.*depends on the data/);
    expect(() => tf.fill([2], 'a')).toThrow(/Fill would run on the host's CPU.*strings/);
    expect(tf.topk(x, 1).values.arraySync()).toEqual([2]);
  } finally {
    configure({ strict: false });
  }
  expect(stats()?.fallbacks.Unique).toBe(1);
});

test('the device cannot change once the backend has started', () => {
  const other = backend().runtime.device.kind === 'cpu' ? 'cuda:63' : 'cpu';
  const before = configure();
  expect(() => configure({ device: other })).toThrow();
  expect(configure()).toEqual(before);
});
