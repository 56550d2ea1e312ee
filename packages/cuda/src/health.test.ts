import * as s from '@sinter/core';
import { Runtime } from '@sinter/runtime';
import { expect, test } from 'vitest';
import { deviceOver } from './testing/devices.js';
import { hostAddon } from './testing/host-addon.js';

/** A runtime whose addon throws from the calls that `failing` names. */
function failingRuntime() {
  const [addon, failing] = [hostAddon(), new Set()];
  for (const name of ['run', 'checkGpu', 'free']) {
    const call = addon[name];
    addon[name] = (...given) => {
      if (failing.has(name)) throw new Error(`${name} failed: CUDA_ERROR_ILLEGAL_ADDRESS`);
      return call(...given);
    };
  }
  const runtime = new Runtime(deviceOver(addon));
  const x = runtime.fromHost(new Float32Array(4096).fill(2), [4096], 'float32');
  return { runtime, failing, x, negate: () => runtime.read(runtime.hold(s.neg(x)))[0] };
}

test('an error that leaves the GPU sound fails one job', () => {
  const { failing, negate } = failingRuntime();
  failing.add('run');
  expect(negate).toThrow(expect.objectContaining({ code: 'DEVICE' }));
  failing.clear();
  expect(negate()).toBe(-2);
});

test('after a fatal error every call throws alike, and tensors can still be released', async () => {
  const { runtime, failing, x, negate } = failingRuntime();
  const large = runtime.device.allocate(2 ** 27);
  expect(negate()).toBe(-2);
  for (const name of ['run', 'checkGpu', 'free']) failing.add(name);
  const message = expect.stringMatching(/fatal error, CUDA_ERROR_ILLEGAL_ADDRESS\. Restart the process/);
  const lost = expect.objectContaining({ code: 'DEVICE_LOST', message });
  const calls = [negate, negate, () => runtime.read(x), () => runtime.synchronize(), () => runtime.trim()];
  for (const call of [...calls, () => runtime.device.allocate(16)]) expect(call).toThrow(lost);
  await expect(runtime.readAsync(x)).rejects.toEqual(lost);
  await expect(runtime.finished()).rejects.toEqual(lost);
  runtime.device.free(large);
  runtime.release(x);
});
