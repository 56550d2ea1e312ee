import { symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Machine, SITE } from '../testing/library-trees.js';
import { bestCopy, chooseLibraries, majorsFor, searchPlaces } from './library-search.js';

const choose = (machine, variables = {}, driver = 13000) =>
  chooseLibraries(machine.places(variables), majorsFor(driver));

test('places are searched in the documented order', () => {
  const machine = new Machine();
  const wanted = [
    ['SINTER_LIBRARY_PATH', 'named'],
    ['sinter setup', 'home/.local/share/sinter/libraries/all/nvidia/cu13/lib'],
    ['pip', `venv/${SITE}/nvidia/cu13/lib`],
    ['pip', `conda/${SITE}/nvidia/cu13/lib`],
    ['pip', `pyenv/versions/3.12.1/${SITE}/nvidia/cu13/lib`],
    ['pip', 'usr/local/lib/python3.12/dist-packages/nvidia/cu13/lib'],
    ['pip', `home/.local/${SITE}/nvidia/cu13/lib`],
    ['conda', 'conda/lib'],
    ['CUDA_HOME', 'toolkit/lib64'],
    ['system', 'loader'],
    ['system', 'usr/local/cuda-13.0/lib64'],
    ['system', 'opt/listed'],
    ['system', 'usr/lib/x86_64-linux-gnu'],
  ];
  const variables = {
    SINTER_LIBRARY_PATH: 'named',
    VIRTUAL_ENV: 'venv',
    CONDA_PREFIX: 'conda',
    PATH: 'pyenv/shims:usr/local/bin',
    CUDA_HOME: 'toolkit',
    LD_LIBRARY_PATH: 'loader',
  };
  machine.put('etc/ld.so.conf.d/cuda.conf', '# a comment\n/opt/listed\n');
  for (const [source, folder] of wanted.toReversed()) {
    machine.cuda(folder, 13);
    expect(choose(machine, variables).nvrtc).toBe(machine.path(folder, 'libnvrtc.so.13'));
    expect(machine.places(variables).find(({ folders }) => folders.includes(machine.path(folder))).source).toBe(source);
  }
});

test('a named folder may be a toolkit, a Python environment or its packages, with spaces or a tilde', () => {
  const machine = new Machine().cuda('home/my cuda/lib64', 13).cuda(`venv/${SITE}/nvidia/cu13/lib`, 13);
  const found = (libraryPath) =>
    chooseLibraries(searchPlaces(libraryPath, { HOME: machine.path('home') }, machine.root), [13])?.nvrtc;
  expect(found(' ~/my cuda :')).toBe(machine.path('home/my cuda/lib64/libnvrtc.so.13'));
  for (const folder of ['venv', `venv/${SITE}`]) {
    expect(found(machine.path(folder))).toBe(machine.path(`venv/${SITE}/nvidia/cu13/lib/libnvrtc.so.13`));
  }
});

test("relative entries of other programs' variables are not searched", () => {
  const machine = new Machine().cuda('here', 13);
  const variables = { HOME: machine.root, LD_LIBRARY_PATH: relative('.', machine.path('here')) };
  expect(searchPlaces('', variables, machine.root)).toEqual([]);
});

test('CUDA suits the driver, and the newer of two in one place is taken', () => {
  const machine = new Machine().cuda('usr/lib64', 12).cuda('usr/lib64', 13);
  expect([13010, 12040, 11080].map((driver) => choose(machine, {}, driver)?.cuda)).toEqual([13, 12, undefined]);
});

test('an earlier place beats a newer CUDA, unless only that has a cuDNN and the user named neither', () => {
  const machine = new Machine().cuda('toolkit/lib64', 12).cuda('usr/lib64', 13);
  expect(choose(machine, { CUDA_HOME: 'toolkit' }).cuda).toBe(12);
  machine.wheel(`home/.local/${SITE}`, 'cudnn', 13, '9.19.0.56');
  expect(choose(machine, { CUDA_HOME: 'toolkit' }).cuda).toBe(13);
  expect(choose(machine, { SINTER_LIBRARY_PATH: 'toolkit' })).toMatchObject({ cuda: 12, cudnn: undefined });
});

test('parts of CUDA 12 and 13 do not add up to a set', () => {
  const machine = new Machine();
  for (const file of ['libcudart.so.13', 'libnvrtc.so.13', 'libcublasLt.so.12']) machine.put(`usr/lib64/${file}`);
  symlinkSync('gone', machine.path('usr/lib64/libcublasLt.so.13'));
  expect(choose(machine)).toBeUndefined();
});

test("the newest cuDNN for the chosen CUDA is taken, unless the user's path has one", () => {
  const machine = new Machine().cuda('usr/lib64', 13).versioned('usr/lib64', 'cudnn', '9.14.0');
  machine.wheel(`old/${SITE}`, 'cudnn', 13, '9.9.0.52').wheel(`venv/${SITE}`, 'cudnn', 13, '9.19.0.56');
  machine.wheel(`twelve/${SITE}`, 'cudnn', 12, '9.25.0.15');
  const variables = { PATH: 'old/bin:twelve/bin:venv/bin' };
  const wheel = (name) => machine.path(name, SITE, 'nvidia/cudnn/lib/libcudnn.so.9');
  expect(choose(machine, variables).cudnn).toBe(wheel('venv'));
  expect(choose(machine, { PATH: 'old/bin:twelve/bin' }).cudnn).toBe(machine.path('usr/lib64/libcudnn.so.9'));
  expect(choose(machine, { ...variables, SINTER_LIBRARY_PATH: 'old' }).cudnn).toBe(wheel('old'));
  expect(choose(machine, { ...variables, SINTER_LIBRARY_PATH: 'twelve' }).cudnn).toBe(wheel('venv'));
});

test.each([
  ['a wheel', (machine) => machine.wheel('place', 'cudnn', 12, '9.19.0.56')],
  [
    'the later of two wheels',
    (m) => m.wheel('place', 'cudnn', 13, '9.19.0.56').wheel('place', 'cudnn', 12, '9.20.0.1'),
  ],
  [
    "conda's record",
    (machine) =>
      machine
        .versioned('place/lib', 'cudnn', '9.19.0')
        .put('place/conda-meta/libcudnn-9.19.0.56-h1_0.json', '{"depends": ["cuda-version >=12,<13.0a0"]}'),
  ],
  [
    "an archive's name",
    (machine) => {
      machine.versioned('cudnn-linux-x86_64-9.19.0.56_cuda12-archive/lib', 'cudnn', '9.19.0');
      symlinkSync('cudnn-linux-x86_64-9.19.0.56_cuda12-archive', join(machine.root, 'place'));
    },
  ],
])('the CUDA that a cuDNN was built for is told from %s', (_, install) => {
  const machine = new Machine();
  install(machine);
  const places = machine.places({ SINTER_LIBRARY_PATH: 'place' });
  expect(bestCopy(places, 'cudnn', 12)).toMatch(/place.*libcudnn\.so\.9$/);
  expect(bestCopy(places, 'cudnn', 13)).toBeUndefined();
});

test.each([
  [90, 'old'],
  [120, 'newer'],
  [121, 'newest'],
  [140, 'newest'],
])('a card of %i gets the %s CUDA, which is the first whose NVRTC knows it', (architecture, folder) => {
  const machine = new Machine().cuda('old/lib', 12).cuda('newer/lib', 12).cuda('newest/lib', 13);
  for (const [each, version] of Object.entries({ old: '12.4', newer: '12.8', newest: '13.0' })) {
    machine.put(`${each}/lib/libnvrtc-builtins.so.${version}`);
  }
  const places = machine.places({ SINTER_LIBRARY_PATH: 'old', CUDA_HOME: 'newer:newest' });
  const { nvrtc, cublasLt } = chooseLibraries(places, [13, 12], architecture);
  expect([nvrtc, cublasLt].map((path) => relative(machine.root, join(path, '../..')))).toEqual([folder, folder]);
});

function actAs(platform, arch) {
  const own = { platform: { value: process.platform }, arch: { value: process.arch } };
  Object.defineProperties(process, { platform: { value: platform }, arch: { value: arch } });
  onTestFinished(() => void Object.defineProperties(process, own));
}

test.each([
  'usr/local/cuda-12.6/targets/aarch64-linux/lib',
  'usr/local/cuda/targets/sbsa-linux/lib',
  'usr/lib/aarch64-linux-gnu',
])('on arm64, %s is searched', (folder) => {
  actAs('linux', 'arm64');
  const machine = new Machine().cuda(folder, 12);
  expect(choose(machine).nvrtc).toBe(machine.path(folder, 'libnvrtc.so.12'));
});

test.each([
  ['home/AppData/Local/sinter/libraries/all/nvidia/cu13/bin/x86_64', {}],
  ['my venv/Lib/site-packages/nvidia/cu13/bin/x86_64', { PATH: 'my venv/Scripts' }],
  ['Programs/Python312/Lib/site-packages/nvidia/cu13/bin/x86_64', { PATH: 'Programs/Python312' }],
  ['conda/Library/bin', { CONDA_PREFIX: 'conda' }],
  ['Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.0/bin/x64', {}],
])('on Windows, %s is searched', (folder, variables) => {
  actAs('win32', 'x64');
  const cudnn = 'Program Files/NVIDIA/CUDNN/v9.19/bin/13.1/x64/cudnn64_9.dll';
  const machine = new Machine().put(cudnn);
  for (const file of ['cudart64_13', 'nvrtc64_130_0', 'cublasLt64_13']) machine.put(`${folder}/${file}.dll`);
  const wanted = { nvrtc: machine.path(folder, 'nvrtc64_130_0.dll'), cudnn: machine.path(cudnn) };
  expect([choose(machine, variables), majorsFor(12080)]).toMatchObject([wanted, []]);
});
