import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { Runtime } from '@sinter/runtime';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { DEVICES, emptyFolder, hostDevice } from '../testing/devices.js';

let warn;
beforeEach(() => {
  warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
});
afterEach(() => vi.restoreAllMocks());

/** From now on, kernels whose sources match do nothing. */
function plant({ context }, sign) {
  const { addon } = context.gpu;
  const { compile } = addon;
  addon.compile = (source, options) =>
    compile(sign.test(source) ? source.replace(/ run\(.*\) \{/, '$& return;') : source, options);
}

function checked(device) {
  s.complete(device.checkItself());
  return device;
}

/** Checks the result, and gives the steps. */
function run(device, work, shape, dtype) {
  const runtime = new Runtime(device);
  const data = s.encode(
    Array.from({ length: s.sizeOf(shape) }, (_, i) => Math.cos(i * i)),
    dtype,
  );
  const x = runtime.fromHost(data, shape, dtype);
  const f = runtime.compile(([given]) => [work(given)], [x]);
  const parameter = s.parameter({ shape, dtype });
  const expected = s.decode(evaluate({ parameters: [parameter], outputs: [work(parameter)] }, [data])[0], dtype);
  for (const [i, actual] of s.decode(runtime.read(f.run([x])[0]), dtype).entries())
    expect(actual).toBeCloseTo(expected[i], 1);
  return f.explain();
}

const attend = (device) => run(device, (x) => s.attention(x, x, x), [1, 2, 16, 16], 'float16');
const square = (device) => run(device, (x) => s.matmul(x, x), [16, 16], 'float32')[0].engine;
const isFused = (steps) => steps.some(({ ops }) => ops.includes('attend'));

describe.each(DEVICES)('on the $where', ({ open }) => {
  test('every part passes, and a later start checks nothing', () => {
    const cacheDir = emptyFolder();
    const first = checked(open({ cacheDir }));
    expect(s.complete(first.selfCheck.all())).toEqual(expect.arrayContaining(['cuBLASLt', 'fused attention']));
    const later = open({ cacheDir });
    const calls = ['compile', 'loadKernel', 'planMatmul', 'run'].map((name) => vi.spyOn(later.context.gpu.addon, name));
    s.complete(checked(later).selfCheck.all());
    for (const spy of [...calls, warn]) expect(spy).not.toHaveBeenCalled();
    expect(first.memory()).toMatchObject({ used: 0, peak: 0 });
  });

  test('a planted wrong kernel keeps the GPU from opening', () => {
    const device = open();
    plant(device, /tanhf\(/);
    const refusal = {
      code: 'NO_GPU',
      message: expect.stringMatching(/self-check of generated kernels failed.*error in float32/),
    };
    expect(() => checked(device)).toThrow(expect.objectContaining(refusal));
  });

  test('a planted wrong attention kernel is left out before its first use, and in later processes', () => {
    const cacheDir = emptyFolder();
    const device = checked(open({ cacheDir }));
    plant(device, /mma\(/);
    expect(isFused(attend(device))).toBe(false);
    expect(warn.mock.calls).toEqual([
      [expect.stringMatching(/fused attention failed.*two matmuls/), { code: 'SINTER_SELF_CHECK' }],
    ]);
    expect(isFused(attend(checked(open({ cacheDir }))))).toBe(false);
    expect(isFused(attend(checked(open())))).toBe(true);
  });
});

test('a library that miscomputes is left out, and another version of it is checked afresh', () => {
  const cacheDir = emptyFolder();
  const device = checked(hostDevice({ cacheDir }));
  const { library } = device.context.gpu.addon;
  const { choicesFor } = library;
  library.choicesFor = (matmul) => choicesFor({ ...matmul, relu: true });
  expect(square(device)).toBe('generated');
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/cuBLASLt failed.*relative error/), { code: 'SINTER_SELF_CHECK' }],
  ]);
  const updated = hostDevice({ cacheDir });
  updated.context.gpu.versions = { ...updated.context.gpu.versions, cublasLt: 1 };
  expect(square(checked(updated))).toBe('cuBLASLt');
});

test('it waits for no job on the JavaScript thread', async () => {
  const device = hostDevice({ latency: 2 });
  const waits = ['waitForJob', 'waitForEvent', 'synchronize'].map((name) => vi.spyOn(device.context.gpu.addon, name));
  await new s.Background(device.checkItself()).result();
  await new s.Background(device.selfCheck.all()).result();
  for (const spy of waits) expect(spy).not.toHaveBeenCalled();
});
