import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { sharedScope, watchedScope } from '../testing/scope.js';

const BYTES = 64 * 64 * 4;

/** The scale folds into the weights, which takes a transform. */
const layer = (scope, rows, w, scale) => scope.read(s.mul(s.matmul(scope.filled([rows, 64], 1), w), scale));

function weights(scope, fill) {
  return [scope.filled([64, 64], fill), scope.filled([64], 2)].map((value) => scope.runtime.markWeight(value));
}

describe('a transform of weights', () => {
  /** Each transform comes after a run that tests whether the scale can be folded. */
  const transforms = (scope, device) => (device.counts.runs - scope.runs) / 2;

  test('runs once, for all input shapes', () => {
    const [scope, device] = watchedScope();
    const model = weights(scope, 1);
    for (const rows of [1, 2, 3, 1, 2]) expect(layer(scope, rows, ...model)).toEqual(Array(rows * 64).fill(128));
    expect([scope.compiled, transforms(scope, device)]).toEqual([2, 1]);
  });

  test('is kept once, even beside a transform that depends on the shape', () => {
    const [scope] = watchedScope();
    const [w, scale] = weights(scope, 1);
    const positions = scope.runtime.markWeight(scope.filled([64, 64], 3));
    const growth = [1, 2, 3].map((rows) => {
      const before = scope.used;
      const x = s.add(scope.filled([rows, 64], 1), s.narrow(positions, 0, 0, rows));
      expect(scope.read(s.mul(s.matmul(x, w), scale))).toEqual(Array(rows * 64).fill(512));
      return scope.used - before;
    });
    expect(growth.map((bytes) => bytes >= BYTES)).toEqual([true, false, false]);
  });

  test('is kept once, in whatever shape its weight comes', () => {
    const [scope, device] = watchedScope();
    const [w, scale] = weights(scope, 1);
    layer(scope, 1, w, scale);
    const f = scope.runtime.compile(
      ([x], found) => [s.mul(s.matmul(x, found.add(w, 'weight')), found.add(scale, 'weight'))],
      [{ shape: [2, 64], dtype: 'float32' }],
    );
    expect(scope.read(scope.own(f.run([scope.filled([2, 64], 1), w, scale])[0]))[0]).toBe(128);
    expect(transforms(scope, device)).toBe(1);
    f.dispose();
  });

  test('is freed with any of its weights, and done again for the new one', () => {
    const [scope, device] = watchedScope();
    const [w, scale] = weights(scope, 1);
    layer(scope, 1, w, scale);
    const used = scope.used;
    scope.release(scale);
    expect(used - scope.used).toBe(BYTES + 256);
    expect(layer(scope, 1, w, scope.runtime.markWeight(scope.filled([64], 3)))[0]).toBe(192);
    expect([scope.compiled, transforms(scope, device)]).toEqual([1, 2]);
  });

  test('is kept for each of two models that take turns', () => {
    const [scope, device] = watchedScope();
    const models = [weights(scope, 1), weights(scope, 2)];
    expect([0, 1, 0, 1].map((i) => layer(scope, 1, ...models[i])[0])).toEqual([128, 256, 128, 256]);
    expect(transforms(scope, device)).toBe(2);
  });

  test('keeps a bounded number of results, each right', () => {
    const scope = sharedScope();
    const models = Array.from({ length: 300 }, (_, i) => weights(scope, i));
    const before = scope.used;
    for (const i of [...models.keys(), 0, 1]) expect(layer(scope, 1, ...models[i])[0]).toBe(128 * i);
    expect(scope.used - before).toBeLessThan(280 * BYTES);
  });

  test('is not made for a weight that the step itself replaces', () => {
    const [scope, device] = watchedScope();
    let w = scope.runtime.markWeight(scope.filled([2000], 1));
    for (let i = 0; i < 3; i++) {
      w = scope.runtime.markWeight(scope.rebind(w, s.sub(s.mul(w, 3), scope.tensor([1]))));
      scope.runtime.flush();
    }
    expect([scope.read(w)[0], scope.compiled, transforms(scope, device)]).toEqual([14, 1, 0]);
  });

  test('survives the release of another marked view of the weight', () => {
    const [scope, device] = watchedScope();
    const [w, scale] = weights(scope, 1);
    layer(scope, 1, w, scale);
    scope.release(scope.runtime.markWeight(scope.hold(s.reshape(w, [4096]))));
    layer(scope, 1, w, scale);
    expect([scope.compiled, transforms(scope, device)]).toEqual([1, 1]);
  });
});

describe('a weight that only its transform reads', () => {
  const SIZE = 256 * 64 * 4;
  function warmModel() {
    const [scope] = watchedScope();
    const [w, scale] = [scope.filled([256, 64], 3), scope.filled([64], 2)].map((x) => scope.runtime.markWeight(x));
    const run = (rows = 1) => scope.read(s.mul(s.matmul(scope.filled([rows, 256], 1), w), scale))[0];
    const offloaded = () => scope.runtime.memory().parked;
    expect([run(), offloaded()]).toEqual([1536, 0]);
    return { scope, w, run, offloaded };
  }

  test('leaves the device in a warm-up, can be read, and is freed', async () => {
    const { scope, w, run, offloaded } = warmModel();
    const { used } = scope;
    scope.runtime.warmup(run);
    expect([used - scope.used > SIZE / 2, offloaded()]).toEqual([true, SIZE]);
    scope.runtime.trim();
    for (const data of [scope.runtime.read(w), await scope.runtime.readAsync(w)]) {
      expect([...data]).toEqual(Array(256 * 64).fill(3));
    }
    expect([run(2), offloaded()]).toEqual([1536, SIZE]);
    scope.release(w);
    expect(offloaded()).toBe(0);
  });

  test('leaves it after many runs, and comes back for good when other work needs it', () => {
    const { scope, w, run, offloaded } = warmModel();
    for (let i = 0; i < 64; i++) run();
    expect(offloaded()).toBe(SIZE);
    expect(scope.read(s.matmul(scope.filled([1, 256], 1), w))[0]).toBe(768);
    expect([scope.runtime.warmup(run), offloaded()]).toEqual([1536, 0]);
  });

  test('leaves it a slice at a time if it is large', () => {
    const [scope] = watchedScope();
    const data = Float32Array.from({ length: 2.5 * 2 ** 20 }, (_, i) => i);
    const w = scope.runtime.markWeight(scope.tensor(data));
    const run = () => scope.read(s.add(scope.filled([2000], 1), s.narrow(s.neg(w), 0, 0, 2000)));
    const offloaded = s.axesUpTo(70).map(() => run() && scope.runtime.memory().parked);
    expect(offloaded.indexOf(data.byteLength)).toBe(65);
    expect(Buffer.compare(s.bytesOf(scope.runtime.read(w)), s.bytesOf(data))).toBe(0);
  });

  test('stays if a program has read it as it is', () => {
    const { scope, w, run, offloaded } = warmModel();
    scope.read(s.matmul(scope.filled([1, 256], 1), w));
    expect([scope.runtime.warmup(run), offloaded()]).toEqual([1536, 0]);
  });
});

describe('weights that are transposed for their matmuls', () => {
  const SIZE = 256 * 256 * 4;
  function deepModel(limit = undefined) {
    const [scope, device] = watchedScope();
    const mark = (shape, fill) => scope.runtime.markWeight(scope.filled(shape, fill));
    const [layers, positions] = [[1, 2, 3, 4].map((fill) => mark([256, 256], fill / 256)), mark([512, 256], 1)];
    if (limit) device.budget.limit = device.budget.used + limit;
    const run = (rows) => {
      const x = s.add(scope.filled([rows, 256], 1), s.exp(s.neg(s.sub(s.narrow(positions, 0, 0, rows), 1))));
      return scope.read(layers.reduce((y, w) => s.matmul(y, w), x)).at(-1);
    };
    return { scope, device, run, offloaded: () => scope.runtime.memory().parked };
  }

  test('stay offloaded when another shape needs another transform', () => {
    const { scope, run, offloaded } = deepModel();
    expect(scope.runtime.warmup(() => run(1))).toBe(48);
    scope.runtime.resetPeak();
    const { used } = scope.runtime.memory();
    expect([run(2), offloaded()]).toEqual([48, 4 * SIZE]);
    expect(scope.runtime.memory().peak - used).toBeLessThan(3 * SIZE);
  });

  test('are offloaded one by one if both forms do not fit', () => {
    const { run, offloaded } = deepModel(1.5 * SIZE);
    expect([run(1), offloaded() >= 4 * SIZE, run(1)]).toEqual([48, true, 48]);
  });

  test('are offloaded at once if the run does not fit beside both forms', () => {
    const { run, offloaded } = deepModel(6.5 * SIZE);
    expect([run(256), offloaded() >= 4 * SIZE]).toEqual([48, true]);
  });

  test('are not lost if even one does not fit', () => {
    const { scope, device, run } = deepModel(SIZE / 8);
    device.budget.limit -= 2 * SIZE;
    expect(() => run(1)).toThrow(/no room/);
    device.budget.limit = device.budget.total;
    expect([run(1), scope.runtime.stats().pendingNodes]).toEqual([48, 0]);
  });
});
