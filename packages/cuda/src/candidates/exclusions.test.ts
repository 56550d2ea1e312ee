import * as s from '@sinter/core';
import { Runtime } from '@sinter/runtime';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { hostDevice } from '../testing/devices.js';
import { allowedBy } from '../tuning/engine-rule.js';
import { withExclusions } from './exclusions.js';

let warn;
beforeEach(() => {
  warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
});
afterEach(() => vi.restoreAllMocks());

test.each([
  [120, { cublasLt: 130501 }, false, [5, 6, 580]],
  [120, { cublasLt: 130601 }, false, [5, 58, 63, 6, 580]],
  [90, { cublasLt: 130501 }, false, [5, 58, 63, 6, 580]],
  [86, { cudnn: 92301 }, false, [5, 58, 63, 6, 580]],
  [86, { cudnn: 92301 }, true, [58, 63, 6, 580]],
  [89, { cudnn: 92301 }, true, [5, 58, 63, 6, 580]],
])('sm_%i with %j (deterministic: %s) may use the engines %j', (architecture, versions, deterministic, engines) => {
  const specs = [5, 58, 63, 6, 580].map((engine) => ({ name: `cuDNN+kernel eng${engine}_k2=1` }));
  const family = { name: 'cuDNN+kernel', specs: () => s.immediately(() => specs) };
  const gpu = { info: { architecture }, versions, leftOut: new Set() };
  const [allowed] = allowedBy({ deterministic }, withExclusions(gpu, [family]));
  expect(s.complete(allowed.specs()).map(({ name }) => Number(/eng(\d+)/.exec(name)[1]))).toEqual(engines);
});

const fail = () => {
  throw new Error('CUBLAS_STATUS_EXECUTION_FAILED');
};
const refusing = (count) => (choices) =>
  choices.map((choice, i) => (i < count ? { name: choice.name, call: fail } : choice));

/** Two matmuls with steps before, between and after them. */
function runWith(changeChoices, changeAddon = () => {}) {
  const runtime = new Runtime(hostDevice());
  const { addon } = runtime.device.context.gpu;
  const { choicesFor } = addon.library;
  addon.library.choicesFor = (matmul) => changeChoices(choicesFor(matmul));
  changeAddon(addon);
  const x = runtime.fromHost(new Float32Array(256).fill(-1), [16, 16], 'float32');
  const f = runtime.compile(
    ([given]) => [s.sqrt(s.matmul(s.sqrt(s.matmul(s.abs(given), s.abs(given))), s.abs(given)))],
    [x],
    'fp32',
  );
  for (let run = 0; run < 2; run++) expect(new Set(runtime.read(f.run([x])[0]))).toEqual(new Set([8]));
  return f.explain().flatMap(({ ops, detail }) => (ops === 'matmul' ? detail.split(',')[0] : []));
}

const withRefusal = (refusal) => (addon) => {
  addon.planMatmul = () => addon.startJob(() => ({ list: [], refusal }));
};

test.each([
  ['refuses a launch', 'cuBLASLt quick', refusing(1)],
  ['refuses every launch', 'generated general', refusing(2)],
  ['throws while it lists', 'generated general', fail],
  [
    'lists nothing, for a fault of its own',
    'generated general',
    fail,
    withRefusal('CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED'),
  ],
])('a library that %s gives way to %s, with one warning', (_, engine, changeChoices, changeAddon) => {
  expect(runWith(changeChoices, changeAddon)).toEqual([engine, engine]);
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/^cuBLASLt failed.*_FAILED/), { code: 'SINTER_LIBRARY_FAILED' }],
  ]);
});

test('a library that does not support an operation is not warned of', () => {
  expect(runWith(fail, withRefusal('CUDNN_STATUS_NOT_SUPPORTED'))).toEqual(['generated general', 'generated general']);
  expect(warn).not.toHaveBeenCalled();
});
