import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as s from '@sinter/core';
import { Runtime } from '@sinter/runtime';
import { describe, expect, test, vi } from 'vitest';
import { CASES, checkCase, expectClose } from '../../cpu/src/testing/cases.js';
import { DEVICES, emptyFolder, gpuDevice, hasGpu, hostDevice } from './testing/devices.js';

const SIDE = 40;
const matrix = (runtime, at) =>
  runtime.fromHost(
    Float32Array.from({ length: SIDE * SIDE }, (_, i) => at(Math.floor(i / SIDE), i % SIDE)),
    [SIDE, SIDE],
    'float32',
  );
const diagonal = (runtime, value) => matrix(runtime, (row, column) => (row === column ? value : 0));
const square = { shape: [SIDE, SIDE], dtype: 'float32' };

/** A library's call that touches an input and an output, and a generated kernel that does too. */
const twoSteps = (runtime) =>
  runtime.compile(([x, w]) => [s.matmul(x, w), s.sum(s.add(s.matmul(x, w), x), [1])], [square, square], 'fp32');

describe.each(DEVICES)('the device on the $where', ({ open }) => {
  test('a replay follows inputs that move, and leaves alone the results that are still held', () => {
    const runtime = new Runtime(open());
    const f = twoSteps(runtime);
    const twice = diagonal(runtime, 2);
    const results = Array.from({ length: 24 }, (_, run) =>
      f.run([matrix(runtime, () => run), run < 8 ? twice : diagonal(runtime, 3)]),
    );
    for (const [run, [contraction, sums]] of results.entries()) {
      const factor = run < 8 ? 2 : 3;
      expect(new Set(runtime.read(contraction))).toEqual(new Set([factor * run]));
      expect(new Set(runtime.read(sums))).toEqual(new Set([SIDE * (factor + 1) * run]));
    }
  });

  test('scalars reach each replay, and tuning and capture leave the state alone', () => {
    const runtime = new Runtime(open());
    let state = matrix(runtime, () => 0);
    const identity = diagonal(runtime, 1);
    for (let step = 1; step <= 40; step++) {
      const increment = runtime.scalar(step, 'float32');
      const next = runtime.hold(s.add(s.matmul(state, identity, { exact: true }), increment));
      for (const value of [state, increment]) runtime.release(value);
      state = next;
      expect(new Set(runtime.read(state))).toEqual(new Set([(step * (step + 1)) / 2]));
    }
    expect(runtime.stats().programsCompiled).toBe(1);
  });

  test('a replay survives the growth of the arena that it shares', () => {
    const runtime = new Runtime(open());
    const f = runtime.compile(([x]) => [s.softmax(s.matmul(x, x))], [square], 'fp32');
    const x = diagonal(runtime, 0);
    const run = () => runtime.read(f.run([x])[0])[7];
    expect([run(), run(), run(), run()]).toEqual(new Array(4).fill(Math.fround(1 / SIDE)));
    runtime.read(runtime.hold(s.sum(s.scan('sum', s.full([300, 1000], 1, 'float32'), 1))));
    expect(run()).toBe(Math.fround(1 / SIDE));
  });

  test('many small independent steps share a launch', () => {
    const runtime = new Runtime(open());
    const sizes = Array.from({ length: 150 }, (_, i) => 20 + 3 * i);
    const types = sizes.map((size) => ({ shape: [size], dtype: 'float32' }));
    const f = runtime.compile((xs) => xs.map((x) => s.add(s.square(x), 1)), types);
    expect(f.explain().filter(({ detail }) => / 1 of \d+ in one launch/.test(detail))).toHaveLength(2);
    for (let run = 0; run < 4; run++) {
      const inputs = sizes.map((size, i) => runtime.fromHost(new Float32Array(size).fill(i + run), [size], 'float32'));
      const distinct = f.run(inputs).map((y) => [...new Set(runtime.read(y))]);
      expect(distinct).toEqual(sizes.map((_, i) => [(i + run) ** 2 + 1]));
    }
  });

  test.each([0, 1, 70_000, 3 << 20, (70 << 20) + 3])(
    '%i bytes go up and come back, on this thread and off it',
    async (bytes) => {
      const device = open();
      for (const [upload, download] of [
        ['upload', 'downloadAsync'],
        ['uploadAsync', 'download'],
      ]) {
        const data = Buffer.alloc(bytes, `${upload} of ${bytes}.`);
        const [buffer, back] = [device.allocate(bytes), Buffer.alloc(bytes)];
        await device[upload](buffer, data);
        await device[download](buffer, back);
        device.free(buffer);
        expect(back.equals(data)).toBe(true);
      }
      expect(device.memory().used).toBe(0);
    },
  );

  test.each([0, 5, 3 << 20])('small copies travel with a download of %i bytes, polled or not', async (bytes) => {
    const device = open();
    const data = [bytes, 3, 1].map((length, i) => Buffer.alloc(length, `${i} and more`));
    const buffers = data.map((each) => device.allocate(each.length));
    for (const [i, buffer] of buffers.entries()) device.upload(buffer, data[i]);
    const parts = [1, 2].map((i) => ({ buffer: buffers[i], count: data[i].length }));
    for (let round = 0; round < 4; round++) {
      const [back, into] = [Buffer.alloc(bytes), Buffer.alloc(4)];
      await device.downloadAsync(buffers[0], back, { parts, into });
      expect([back.equals(data[0]), into.toString()]).toEqual([true, '1 a2']);
    }
    for (const buffer of buffers) device.free(buffer);
  });

  test('a tensor that does not fit is an ordinary error, and the next one works', () => {
    const runtime = new Runtime(open());
    const huge = runtime.hold(s.full([2 ** 40], 1, 'float32'));
    expect(() => runtime.compile(([x]) => [x], [huge]).run([huge])).toThrow(
      expect.objectContaining({ code: 'OUT_OF_MEMORY' }),
    );
    runtime.release(huge);
    expect([...runtime.read(runtime.hold(s.full([2], 3, 'float32')))]).toEqual([3, 3]);
  });
});

describe('with the host as the GPU', () => {
  const countsOf = (runtime) => runtime.device.context.gpu.addon.counts;
  const repeat = (runtime, f, runs) => {
    const inputs = [diagonal(runtime, 1), diagonal(runtime, 2)];
    // With the clock stopped, how far background work gets within a run does not depend on the machine.
    const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
    try {
      for (let run = 0; run < runs; run++) {
        for (const y of f.run(inputs)) runtime.release(y);
        s.finishBackground();
      }
    } finally {
      clock.mockRestore();
    }
  };

  test('a program runs on a guess, is replayed when it repeats, and is tuned when it is hot', () => {
    const runtime = new Runtime(hostDevice());
    const f = twoSteps(runtime);
    repeat(runtime, f, 2);
    expect(countsOf(runtime)).toMatchObject({ replayed: 0, timed: 0 });
    expect(f.explain()[0].detail).toBe('cuBLASLt slow, not tuned yet');
    repeat(runtime, f, 5);
    // The third run goes directly, while the kernel that copies its output is compiled.
    expect(countsOf(runtime)).toMatchObject({ replayed: 4, timed: 0 });
    repeat(runtime, f, 20);
    expect(f.explain()[0].detail).toBe('cuBLASLt quick');
  });

  test.each([
    [2, { replayed: 6, warnings: 0 }],
    [9, { replayed: 0, warnings: 1 }],
  ])('with %i captures that fail, a program gives %j', (failures, expected) => {
    const runtime = new Runtime(hostDevice());
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const capture = vi.spyOn(runtime.device.context.gpu.addon, 'capture');
    for (let i = 0; i < failures; i++) {
      capture.mockImplementationOnce(() => {
        throw new Error('the capture was interrupted');
      });
    }
    repeat(runtime, twoSteps(runtime), 10);
    expect({ replayed: countsOf(runtime).replayed, warnings: warn.mock.calls.length }).toEqual(expected);
    warn.mockRestore();
  });

  test('kernels and tuning choices are kept on disk, and damaged ones are made again', () => {
    const cacheDir = emptyFolder();
    const start = () => {
      const runtime = new Runtime(hostDevice({ cacheDir }));
      const f = twoSteps(runtime);
      const { detail } = f.explain()[0];
      f.warmup();
      return { detail, ...countsOf(runtime) };
    };
    expect(start().compiled).toBeGreaterThan(0);
    expect(start()).toMatchObject({ detail: 'cuBLASLt quick', compiled: 0, timed: 0 });
    for (const part of ['kernels', 'tuning']) {
      for (const name of readdirSync(join(cacheDir, part))) writeFileSync(join(cacheDir, part, name), 'x'.repeat(50));
    }
    const again = start();
    expect(again.detail).toMatch(/not tuned yet/);
    expect(again.compiled).toBeGreaterThan(0);
  });

  test('the tuner drops a candidate that is fast and wrong, and says so', () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const runtime = new Runtime(hostDevice());
    const { addon } = runtime.device.context.gpu;
    const { choicesFor } = addon.library;
    addon.library.choicesFor = (matmul) => [
      ...choicesFor(matmul),
      { name: 'broken', matmul: { ...matmul, k: matmul.k - 1 }, milliseconds: 0.1 },
    ];
    const f = twoSteps(runtime);
    f.warmup();
    expect(f.explain()[0].detail).toBe('cuBLASLt quick');
    expect(warn).toHaveBeenCalledWith(expect.stringMatching(/broken miscomputes matmul/), expect.anything());
    warn.mockRestore();
  });

  test('from the second batch on, one kernel serves every length, and one plan a power of two of rows', () => {
    const runtime = new Runtime(hostDevice());
    const filter = runtime.fromHost(new Float32Array(8 * 8).fill(0.5), [8, 1, 1, 8], 'float32');
    const run = (batch) => {
      const x = runtime.fromHost(new Float32Array(batch * 5 * 5 * 8).fill(batch), [batch, 5, 5, 8], 'float32');
      const y = runtime.hold(s.neg(s.conv(s.neg(x), filter)));
      expect(new Set(runtime.read(y))).toEqual(new Set([4 * batch]));
      s.finishBackground();
      return { ...countsOf(runtime) };
    };
    run(10);
    const general = run(11);
    expect([run(12), run(17), run(20)]).toEqual([general, general, general]);
    expect(run(21)).toEqual({ ...general, planned: general.planned + 1 });
  });

  test('spare blocks are given back before memory runs out', () => {
    const device = hostDevice({ memory: 64 << 20 });
    device.free(device.allocate(3 << 20));
    expect(() => device.allocate(62 << 20)).not.toThrow();
    expect(() => device.allocate(8 << 20)).toThrow(/no room for 8 MiB more: tensors take 64 MiB of its 64 MiB/);
  });

  test('a step that fails is named', () => {
    const runtime = new Runtime(hostDevice());
    const f = twoSteps(runtime);
    runtime.device.context.gpu.addon.run = () => {
      throw new Error('refused');
    };
    expect(() => repeat(runtime, f, 1)).toThrow(/^matmul: refused \(float32\[1,40,40\]/);
  });
});

describe.skipIf(!hasGpu)('whole programs on the GPU', () => {
  const device = hasGpu && gpuDevice();
  test.each(CASES.filter(({ name }) => /^(conv|matmul|fusion)/.test(name)).map((c) => [c.name, c]))(
    '%s',
    (_, testCase) => {
      checkCase(device, testCase);
    },
  );

  test.runIf(hasGpu && device.context.gpu.info.memory > 2 ** 35)('a sample may have more than 2³¹ elements', () => {
    const runtime = new Runtime(device);
    const ones = s.add(s.cast(s.less(s.iota(2 ** 31 + 2 ** 23), 0), 'float32'), 1);
    const y = s.conv(s.reshape(ones, [1, 514, 512, 256, 32]), s.full([1, 1, 1, 1, 32], 1, 'float32'));
    expect([s.min(y), s.max(y)].map((value) => runtime.read(runtime.hold(value))[0])).toEqual([32, 32]);
  });

  test.each(['fp32', 'tf32'])("cuDNN's LSTM gives what the unrolled layer does, in %s", (precision) => {
    const runtime = new Runtime(device);
    const shapes = [[3, 7, 10], [10, 48], [12, 48], [48], [3, 12], [3, 12]];
    const inputs = shapes.map((shape, seed) =>
      runtime.fromHost(
        Float32Array.from({ length: s.sizeOf(shape) }, (_, i) => Math.sin(i * i + seed) / 2),
        shape,
        'float32',
      ),
    );
    const layer =
      (differentiated) =>
      ([x, kernel, recurrentKernel, bias, ...states]) => {
        const form = { cell: 'lstm', activation: 'tanh', gateActivation: 'sigmoid', backwards: true };
        const result = s.recurrent({ ...form, x, kernel, recurrentKernel, bias, states }, differentiated);
        return [result.sequence, ...result.states];
      };
    const [fused, unrolled] = [
      runtime.compile(layer(false), inputs, precision),
      runtime.compile(layer(true), inputs, 'fp32'),
    ];
    expect(fused.explain().map(({ detail }) => detail.split(',')[0])).toContain('cuDNN lstm');
    const expected = unrolled.run(inputs).map((y) => runtime.read(y));
    for (let run = 0; run < 5; run++) {
      for (const [i, y] of fused.run(inputs).entries()) {
        expectClose(runtime.read(y), expected[i], 'float32', precision === 'tf32' ? 2e-3 : undefined);
      }
    }
  });
});
