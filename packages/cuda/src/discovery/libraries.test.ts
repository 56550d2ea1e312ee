import { basename } from 'node:path';
import { complete as finish } from '@sinter/core';
import { cudaAddon } from '@sinter/native';
import { afterEach, expect, test, vi } from 'vitest';
import { resultOf } from '../jobs.js';
import { hostJobs } from '../testing/host-jobs.js';
import { Machine, SITE } from '../testing/library-trees.js';
import * as libraries from './libraries.js';

const { acceptLibraries, findNccl } = libraries;
const openDriver = (addon) => finish(libraries.openDriver(addon));
const openFrom = (...given) => finish(libraries.openFrom(...given));
const openLibraries = (addon, ...rest) => acceptLibraries(addon, finish(libraries.openLibraries(addon, ...rest)));

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** `answers` has a version or a complaint for each file name. */
function addonWith(answers = {}) {
  const opened = [];
  const { start, bindings } = hostJobs(0, {});
  const open = (path) => {
    const answer = answers[path] ?? answers[basename(path)] ?? 13000;
    if (typeof answer === 'string') throw new Error(answer);
    opened.push(basename(path));
    return answer;
  };
  return {
    ...bindings,
    opened,
    openLibrary: (_, path) => start(() => open(path)),
    startDriver: () =>
      start(() => {
        if (answers.start) throw new Error(answers.start);
      }),
    countGpus: () => 1,
    describeGpu: () => ({ architecture: answers.card }),
    preferCudart() {},
    cudnnCudaVersion: () => answers.builtFor ?? 13000,
  };
}

function complete() {
  const machine = new Machine().cuda('usr/lib64', 13).versioned('usr/lib64', 'cudnn', '9.19.0');
  for (const part of ['adv', 'graph', 'ops']) machine.put(`usr/lib64/libcudnn_${part}.so.9`);
  return machine.put('usr/lib64/libnvrtc-builtins.so.12.9').put('usr/lib64/libnvrtc-builtins.so.13.0');
}

test.each([
  ['libcuda.so.1: cannot open shared object file: No such file', undefined, /driver was not found.*--gpus all/],
  [11080, undefined, /too old for CUDA 12 \(it runs up to 11.8\). Update/],
  ['the library is too old: it has no cuLaunchKernelEx', undefined, /driver is too old.*Update/],
  ['starting the driver failed: CUDA_ERROR_NO_DEVICE', '', /^CUDA_VISIBLE_DEVICES="" leaves no GPU/],
  ['starting the driver failed: CUDA_ERROR_NO_DEVICE', undefined, /NO_DEVICE.*nvidia-smi/],
  ['starting the driver failed: CUDA error 34', '0', /stub/],
  ['starting the driver failed: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH', '0', /restart/],
])('a driver that answers %j is explained', (answer, visible, message) => {
  vi.stubEnv('CUDA_VISIBLE_DEVICES', visible);
  const open = () => openDriver(addonWith({ [/^starting/.test(answer) ? 'start' : 'libcuda.so.1']: answer }));
  expect(open).toThrow(expect.objectContaining({ code: 'NO_GPU', message: expect.stringMatching(message) }));
});

test("each library is opened after those that it looks up, and none of another CUDA's", () => {
  const addon = addonWith({ 'libcudnn.so.9': 91900 });
  expect(openFrom(addon, 13000, complete().places()).versions.cudnn).toBe(91900);
  expect(addon.opened.map((file) => /^lib(.*)\.so/.exec(file)[1])).toEqual(
    'nvrtc-builtins nvrtc cublasLt cudart cudnn_graph cudnn_ops cudnn_adv cudnn'.split(' '),
  );
  expect(addon.opened[0]).toBe('libnvrtc-builtins.so.13.0');
});

test('missing, damaged and too new libraries are named', () => {
  const partial = new Machine().put('usr/lib64/libnvrtc.so.12');
  expect(() => openFrom(addonWith(), 12040, partial.places())).toThrow(
    /CUDA 12 lacks libcudart.so.12, libcublasLt.so.12 \(looked in: .*usr\/lib64\). Run `npx sinter setup`/,
  );
  const places = complete().places();
  expect(() => openFrom(addonWith(), 12040, places)).toThrow(/too old for the CUDA 13 .* runs up to 12.4/);
  const damaged = addonWith({ 'libnvrtc.so.13': 'libnvrtc.so.13: file too short' });
  expect(() => openFrom(damaged, 13000, places)).toThrow(/file too short.*sinter setup/);
});

test.each([
  [/not found \(looked in/, () => new Machine().cuda('usr/lib64', 13), {}],
  [/is for CUDA 12, not 13/, () => new Machine().cuda('usr/lib64', 13).wheel('.', 'cudnn', 12, '9.19.0.56'), {}],
  [/graph.so.9 is not beside/, () => new Machine().cuda('usr/lib64', 13).versioned('usr/lib64', 'cudnn', '9.1.0'), {}],
  [/cannot be used \(it is for CUDA 12, not 13/, complete, { builtFor: 12090 }],
  [/invalid ELF header/, complete, { 'libcudnn_ops.so.9': 'invalid ELF header' }],
])('the rest is opened without cuDNN, saying %s', (cause, machine, answers) => {
  const { versions, whyNoCudnn } = openFrom(addonWith(answers), 13000, machine().places({ PYTHONPATH: '.' }));
  expect(versions).toEqual({ driver: 13000, nvrtc: 13000, cublasLt: 13000 });
  expect(whyNoCudnn).toMatch(cause);
});

test('a missing cuDNN is warned of once, and not at all when it is not wanted', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const [addon, folder] = [addonWith({ 'libcudnn.so.9': 'damaged' }), complete().path('usr/lib64')];
  openLibraries(addon, 13000, folder, false);
  expect(warn).not.toHaveBeenCalled();
  for (const _ of [0, 1]) expect(openLibraries(addon, 13000, folder).cudnn).toBeUndefined();
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/damaged.*slow/), { code: 'SINTER_NO_CUDNN' }]]);
});

test('a damaged copy gives way to the next, with one warning', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const machine = complete().cuda('first', 13).put('first/libcudnn.so.9');
  const addon = addonWith({ [machine.path('first/libcublasLt.so.13')]: 'file too short' });
  const opened = openFrom(addon, 13000, machine.places({ SINTER_LIBRARY_PATH: 'first' }));
  expect(opened.paths).toMatchObject({
    nvrtc: machine.path('first/libnvrtc.so.13'),
    cublasLt: machine.path('usr/lib64/libcublasLt.so.13'),
    cudnn: machine.path('usr/lib64/libcudnn.so.9'),
  });
  for (const _ of [0, 1]) acceptLibraries(addon, opened);
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/too short.*not beside/), { code: 'SINTER_LIBRARY_FAILED' }],
  ]);
});

test.each([
  [89, 'first/libnvrtc.so.12'],
  [120, 'usr/lib64/libnvrtc.so.13'],
])('the card is asked for when a later NVRTC is newer: %i gets %s', (card, nvrtc) => {
  const machine = complete().cuda('first', 12).put('first/libnvrtc-builtins.so.12.4');
  const places = machine.places({ SINTER_LIBRARY_PATH: 'first' });
  expect(openFrom(addonWith({ card }), 13000, places, false).paths.nvrtc).toBe(machine.path(nvrtc));
});

test('NCCL suits the CUDA in use', () => {
  const machine = new Machine().wheel(`venv/${SITE}`, 'nccl', 12, '2.28.9');
  const places = machine.places({ VIRTUAL_ENV: 'venv' });
  expect(findNccl('', 12, places)).toBe(machine.path('venv', SITE, 'nvidia/nccl/lib/libnccl.so.2'));
  expect(() => findNccl('', 13, places)).toThrow(/is for CUDA 12, not 13.*setup --nccl/);
});

test('the addon refuses what is not a handle, and a library that is not there', () => {
  const addon = cudaAddon();
  for (const wrong of [undefined, 1, {}, 'gpu']) expect(() => addon.allocate(wrong, 16)).toThrow(/handle/);
  expect(() => finish(resultOf(addon, addon.openLibrary('support', '/no/such/library.so')))).toThrow(
    /no\/such\/library/,
  );
  expect(() => addon.compile(['source'], [])).toThrow();
});
