import * as s from '@sinter/core';
import { Runtime } from '@sinter/runtime';
import { expect, test } from 'vitest';
import { hostDevice } from '../testing/devices.js';

const MIB = 2 ** 20;
const outOfMemory = (message) =>
  expect.objectContaining({ code: 'OUT_OF_MEMORY', message: expect.stringMatching(message) });

function limitedTo(memoryLimit, allocation = 'first-use', device = hostDevice({ memory: 256 * MIB })) {
  device.configure({ memoryLimit, allocation, nvtx: false, cudnn: true });
  return device;
}

test('the limit holds for spare blocks too, and names itself', () => {
  const device = limitedTo('25%');
  for (const size of [1, 2, 30, 3, 60, 1, 64]) {
    const buffer = device.allocate(size * MIB);
    expect(device.memory().reserved).toBeLessThanOrEqual(64 * MIB);
    device.free(buffer);
  }
  device.allocate(40 * MIB);
  expect(() => device.allocate(32 * MIB)).toThrow(outOfMemory(/40 MiB of a memoryLimit of 64 MiB.*raise memoryLimit/));
  device.allocate(MIB);
  expect(device.memory()).toMatchObject({ used: 41 * MIB, peak: 64 * MIB, limit: 64 * MIB });
});

test("another thread's memory counts against the limit", () => {
  const device = limitedTo(64 * MIB);
  const { addon, handle } = device.context.gpu;
  addon.allocate(handle, 48 * MIB);
  expect(() => device.allocate(32 * MIB)).toThrow(outOfMemory(/held by other threads/));
  expect(device.memory().reserved).toBe(48 * MIB);
});

test('trim gives back the arena and the spare blocks, and a replayed program runs on', () => {
  const runtime = new Runtime(hostDevice());
  const x = runtime.fromHost(new Float32Array(64 * 64).fill(1), [64, 64], 'float32');
  const f = runtime.compile(([given]) => [s.sum(s.matmul(given, given), [1])], [x], 'fp32');
  function run() {
    const [y] = f.run([x]);
    const [first] = runtime.read(y);
    runtime.release(y);
    return first;
  }
  for (let i = 0; i < 4; i++) run();
  runtime.device.free(runtime.device.allocate(8 * MIB));
  const before = runtime.memory();
  runtime.trim();
  expect(before.reserved - runtime.memory().reserved).toBeGreaterThanOrEqual(8 * MIB + 4 * 64 * 64);
  expect(runtime.memory().used).toBe(before.used);
  expect(run()).toBe(64 * 64);
});

test('memory that is to be taken at once and is not there changes nothing', () => {
  const device = limitedTo(64 * MIB);
  const { addon } = device.context.gpu;
  const { allocate } = addon;
  addon.allocate = (handle, bytes) => (bytes > 100 * MIB ? 0 : allocate(handle, bytes));
  expect(() => limitedTo(128 * MIB, 'at-once', device)).toThrow(outOfMemory(/no room for 128 MiB/));
  expect(device.memory().limit).toBe(64 * MIB);
});

test('a program whose workspace does not fit runs on a leaner engine', () => {
  const runtime = new Runtime(limitedTo(MIB));
  const { addon } = runtime.device.context.gpu;
  const { choicesFor } = addon.library;
  addon.library.choicesFor = (matmul) => choicesFor(matmul).map((choice, i) => ({ ...choice, greedy: i === 0 }));
  addon.workspaceOf = ({ greedy }) => (greedy ? 2 * MIB : 0);
  const x = runtime.fromHost(new Float32Array(40 * 40).fill(1), [40, 40], 'float32');
  const f = runtime.compile(([given]) => [s.matmul(given, given)], [x], 'fp32');
  expect(f.explain()[0].detail).toMatch(/^cuBLASLt slow/);
  expect(new Set(runtime.read(f.run([x])[0]))).toEqual(new Set([40]));
  expect(f.explain()[0].detail).toMatch(/^cuBLASLt quick.*short of memory$/);
});
