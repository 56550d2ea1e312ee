import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { resultOf } from './jobs.js';
import { copyKernel } from './kernels/index.js';
import { PackedLaunches, WORD } from './launches.js';
import { DEVICES } from './testing/devices.js';

describe.each(DEVICES)('launches on the $where', ({ open }) => {
  test('a matmul runs at other sizes than it was planned for', () => {
    const device = open();
    const { gpu } = device.context;
    const { addon, handle } = gpu;
    const matmul = {
      ...{ m: 64, n: 128, k: 64, batch: 1, strideA: 0, strideB: 0, transposeA: true, transposeB: false },
      ...{ typeA: 'float32', typeB: 'float32', dtype: 'float32', tf32: true, bias: true, residual: false, relu: false },
      ...{ workspaceLimit: 2 ** 20, choices: 1 },
    };
    const choices = s.complete(resultOf(addon, addon.planMatmul(handle, matmul)));
    const task = s.complete(resultOf(addon, addon.buildChoice(handle, choices.handle, 0)));
    const buffers = Array.from({ length: 5 }, () => device.allocate(2 ** 20));
    const launches = new PackedLaunches(gpu, [{ task, slots: [0, 1, 2, 3, 4], sizes: new Array(7).fill(0) }]);
    for (const [m, n, k, batch, workspace] of [
      [64, 128, 64, 1, 2 ** 20],
      [64, 37, 64, 1, 2 ** 20],
      [64, 1, 64, 1, 0],
      [13, 7, 5, 3, 0],
      [8, 3, 1001, 1, 2 ** 20],
      [64, 0, 64, 1, 0],
    ]) {
      for (const buffer of buffers) device.upload(buffer, s.bytesOf(new Float32Array(2 ** 16).fill(1)));
      launches.words.set([m, n, k, batch, m * k, k * n, workspace], WORD.arguments + 5);
      launches.run(buffers.map(({ address }) => address));
      const result = new Float32Array(m * n * batch + 8);
      device.download(buffers[3], s.bytesOf(result));
      expect([...result]).toEqual([...new Array(m * n * batch).fill(k + 1), ...new Array(8).fill(1)]);
    }
  });

  test('a kernel with no blocks is skipped', () => {
    const device = open();
    const { gpu, kernels } = device.context;
    const launch = kernels.launchOf(copyKernel({ dtype: 'uint8', shape: [4] }, 0, 1));
    const launches = new PackedLaunches(gpu, [launch]);
    const buffers = [1, 2].map((byte) => {
      const buffer = device.allocate(4);
      device.upload(buffer, new Uint8Array(4).fill(byte));
      return buffer;
    });
    const results = [0, 1].map((blocks) => {
      launches.words[WORD.blocks] = blocks;
      launches.run(buffers.map(({ address }) => address));
      const result = new Uint8Array(4);
      device.download(buffers[1], result);
      return result[0];
    });
    expect(results).toEqual([2, 1]);
  });
});
