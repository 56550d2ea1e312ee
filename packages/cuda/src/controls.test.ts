// What the settings make of a program on the device.

import * as s from '@sinter/core';
import { Runtime } from '@sinter/runtime';
import { expect, test, vi } from 'vitest';
import { hostDevice } from './testing/devices.js';

const filled = (runtime, shape) => runtime.fromHost(new Float32Array(s.sizeOf(shape)).fill(1), shape, 'float32');

/** A convolution and a sum. Of the library's two engines, the quick one needs 1 MiB of workspace and may vary. */
function convolution(policy = {}, own = {}) {
  const runtime = new Runtime(hostDevice());
  const { addon } = runtime.device.context.gpu;
  addon.workspaceOf = ({ name }) => (name === 'quick' ? 2 ** 20 : 0);
  const { choicesFor } = addon.library;
  addon.library.choicesFor = (matmul) =>
    choicesFor(matmul).map((choice) => ({ ...choice, notes: choice.name === 'quick' ? ['nondeterministic'] : [] }));
  const inputs = [filled(runtime, [2, 5, 5, 8]), filled(runtime, [8, 1, 1, 8])];
  const f = runtime.compile(([x, w]) => [s.sum(s.conv(x, w, own))], inputs, { precision: 'fp32', ...policy });
  function run(times) {
    for (let i = 0; i < times; i++) expect([...runtime.read(f.run(inputs)[0])]).toEqual([2 * 5 * 5 * 8 * 8]);
    s.finishBackground();
    return f.explain().find(({ ops }) => ops.startsWith('conv')).detail;
  }
  return { runtime, addon, f, run };
}

test.each([
  [{}, /quick, 1 MiB of workspace$/],
  [{ algorithm: 'heuristic' }, /slow$/],
  [{ algorithm: 'no-workspace' }, /slow$/],
  [{ workspaceLimit: 2 ** 20 - 1 }, /slow$/],
  [{ deterministic: true }, /slow$/],
  [{ algorithm: { forward: 'generated' } }, /^generated/],
  [{ algorithm: { filterGradient: 'generated' } }, /quick, 1 MiB of workspace$/],
])('%j chooses the engine, for a program or for one convolution', (settings, engine) => {
  expect(convolution(settings).run(24)).toMatch(engine);
  expect(convolution({}, settings).run(24)).toMatch(engine);
});

test('an engine that is not available gets a list of those that are', () => {
  const message = expect.stringMatching(/^conv: .*'winograd'.*available are 'cuBLASLt slow'.*float32\[2,5,5,8\]/);
  const run = () => convolution({ algorithm: { forward: 'winograd' } }).run(1);
  expect(run).toThrow(expect.objectContaining({ code: 'INVALID_SETTING', message }));
});

test('with nvtx, each run is in a range and each launch has a name', () => {
  const { runtime, addon, run } = convolution();
  runtime.device.configure({ memoryLimit: '100%', allocation: 'first-use', nvtx: true });
  const [push, pop, launch] = ['pushRange', 'popRange', 'run'].map((name) => vi.spyOn(addon, name));
  runtime.read(runtime.hold(s.sum(s.exp(filled(runtime, [40, 40])), [1])));
  run(1);
  expect(push.mock.calls).toEqual(new Array(2).fill([expect.stringMatching(/^Sinter program of \d+ steps$/)]));
  expect(pop).toHaveBeenCalledTimes(2);
  expect(launch.mock.calls[0][3][0]).toMatch(/exp.*\(generated/);
});
