import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { endOfTask, freshScope, sharedScope, watchedScope, withCode } from '../testing/scope.js';

const OUT_OF_RANGE = withCode('INDEX_OUT_OF_RANGE');

/** Passing the index through a float hides it from the host. */
const takeOnDevice = (scope, numbers, index) =>
  s.take(scope.tensor(numbers), s.cast(scope.tensor([index]), 'int32'), 0);

describe('an index that the host knows', () => {
  test.each([6, -1])('row %i of 6 throws on recording, and the next op works', (row) => {
    const scope = sharedScope();
    const table = scope.filled([6, 4], 1);
    const bad = s.take(table, scope.tensor([0, row], [2], 'int32'), 0);
    expect(() => scope.hold(bad)).toThrow('gather: an index is out of range for axis 0 of [6,4]');
    expect(() => scope.hold(s.neg(bad))).toThrow(OUT_OF_RANGE);
    expect(scope.read(s.sum(table))).toEqual([24]);
  });

  test('needs no check on the device', () => {
    const [scope, device] = watchedScope();
    expect(scope.read(s.take(scope.tensor([1, 2]), scope.tensor([1], [1], 'int32'), 0))).toEqual([2]);
    expect(device.counts.downloads).toBe(1);
  });
});

describe.each(['read', 'readAsync'])('an index that only the device knows, seen by %s', (method) => {
  const read = async (scope, value) => [...(await scope.runtime[method](value))];

  test('poisons only the outputs that depend on it', async () => {
    const scope = freshScope();
    const [bad, good] = [takeOnDevice(scope, [1, 2], 2), takeOnDevice(scope, [1, 2, 3], 2)];
    const [spoilt, sound] = [scope.hold(s.add(bad, good)), scope.hold(s.neg(good))];
    scope.runtime.flush();
    expect(scope.runs).toBe(1);
    await expect(read(scope, spoilt)).rejects.toThrow('gather: an index is out of range for axis 0 of [2]');
    await expect(read(scope, spoilt)).rejects.toThrow(OUT_OF_RANGE);
    expect(await read(scope, sound)).toEqual([-3]);
  });

  test.each([0, 1, 100])('is followed through %i later programs', async (count) => {
    const scope = sharedScope();
    let [bad, good] = [scope.hold(takeOnDevice(scope, [1, 2], -1)), scope.hold(takeOnDevice(scope, [1, 2], 1))];
    for (let i = 0; i < count; i++) {
      scope.runtime.flush();
      [bad, good] = [scope.rebind(bad, s.add(bad, good)), scope.rebind(good, s.add(good, 1))];
    }
    expect(await read(scope, good)).toEqual([2 + count]);
    await expect(read(scope, bad)).rejects.toThrow(OUT_OF_RANGE);
    await expect(read(scope, scope.hold(s.reshape(bad, [1, 1])))).rejects.toThrow(OUT_OF_RANGE);
    await expect(read(scope, scope.hold(s.exp(bad)))).rejects.toThrow(OUT_OF_RANGE);
  });

  test('does not spoil the next run of the same program', async () => {
    const scope = sharedScope();
    for (let i = 0; i < 40; i++) {
      const result = read(scope, scope.hold(takeOnDevice(scope, [7, 8], i % 3)));
      if (i % 3 === 2) await expect(result).rejects.toThrow(OUT_OF_RANGE);
      else expect(await result).toEqual([7 + (i % 3)]);
    }
  });
});

describe('status', () => {
  test('reads that overlap, with their values released, each get their own answer', async () => {
    const scope = sharedScope();
    const reads = [0, 5, 1, 5].map((index) => {
      const value = scope.hold(takeOnDevice(scope, [7, 8], index));
      const promise = scope.runtime.readAsync(value).then(
        ([x]) => x,
        ({ code }) => code,
      );
      scope.release(value);
      return promise;
    });
    expect(scope.read(takeOnDevice(scope, [7, 8], 1))).toEqual([8]);
    expect(await Promise.all(reads)).toEqual([7, 'INDEX_OUT_OF_RANGE', 8, 'INDEX_OUT_OF_RANGE']);
  });

  test('a loop that never reads keeps few flags, and none once the device is idle', async () => {
    const [scope] = watchedScope();
    for (let i = 0; i < 200; i++) {
      const value = scope.hold(takeOnDevice(scope, [7, 8], 1));
      scope.runtime.flush();
      scope.release(value);
      expect(scope.used).toBeLessThanOrEqual(32);
    }
    await scope.runtime.finished();
    expect(scope.used).toBe(0);
  });

  test('a failed check in a weight reaches the users of its prepared form', () => {
    const scope = sharedScope();
    const weight = scope.runtime.markWeight(scope.hold(takeOnDevice(scope, [1, 2], 2)));
    scope.runtime.flush();
    for (const x of [1, 2]) expect(() => scope.read(s.mul(scope.tensor([x]), s.exp(weight)))).toThrow(OUT_OF_RANGE);
  });
});

describe.each(['allocate', 'upload', 'load', 'run'])('a device that fails to %s', (fault) => {
  test('poisons the work of a flush, which does not throw', async () => {
    const [scope, device] = watchedScope();
    const x = scope.filled([100], 1);
    const spoilt = scope.hold(s.reshape(s.neg(x), [10, 10]));
    const constant = scope.hold(s.iota(2));
    device.failing = fault;
    await endOfTask();
    device.failing = undefined;
    const [dependent, sound] = [scope.hold(s.exp(spoilt)), scope.hold(s.sum(x))];
    scope.runtime.flush();
    for (const value of [spoilt, dependent, s.sum(dependent)])
      expect(() => scope.read(value)).toThrow(`${fault} failed`);
    await expect(scope.runtime.readAsync(spoilt)).rejects.toThrow(withCode('DEVICE'));
    expect([scope.read(sound), scope.read(s.neg(constant))]).toEqual([[100], [0, -1]]);
  });

  test('makes a read throw, and loses nothing', () => {
    const [scope, device] = watchedScope();
    const weight = scope.runtime.markWeight(scope.filled([100], 2));
    const y = scope.hold(s.sum(s.mul(scope.filled([100], 1), s.neg(weight))));
    device.failing = fault;
    expect(() => scope.read(y)).toThrow(`${fault} failed`);
    device.failing = undefined;
    expect(scope.read(y)).toEqual([-200]);
  });
});

test('a device that fails while old flags are fetched leaks nothing', () => {
  const [scope, device] = watchedScope();
  device.failing = 'download';
  const results = Array.from({ length: 40 }, () => {
    const value = scope.hold(takeOnDevice(scope, [7, 8], 1));
    scope.runtime.flush();
    return value;
  });
  device.failing = undefined;
  expect(scope.read(results[0])).toEqual([8]);
  expect(() => scope.read(results[39])).toThrow('download failed');
});

test('a failed upload leaks nothing', () => {
  const [scope, device] = watchedScope();
  device.failing = 'upload';
  expect(() => scope.filled([2000], 1)).toThrow('upload failed');
});
