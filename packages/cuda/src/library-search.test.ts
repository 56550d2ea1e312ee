import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cudaAddon } from '@sinter/native';
import { expect, test } from 'vitest';
import { openLibraries } from './libraries.js';
import { findCudnn, searchFolders } from './library-search.js';
import { emptyFolder } from './testing/devices.js';

function put(path, text = '') {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return dirname(path);
}

test('the newest cuDNN is taken, unless the library path has one', () => {
  const root = emptyFolder();
  const system = put(join(root, 'system/libcudnn.so.9.14.0'));
  symlinkSync('libcudnn.so.9.14.0', join(system, 'libcudnn.so.9'));
  const wheel = put(join(root, 'venv/lib/python3.12/site-packages/nvidia/cudnn/lib/libcudnn.so.9'));
  put(
    join(wheel, '../include/cudnn_version.h'),
    '#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 19\n#define CUDNN_PATCHLEVEL 0\n',
  );
  const variables = { PATH: join(root, 'venv/bin'), LD_LIBRARY_PATH: system };
  const ours = (libraryPath) => searchFolders(libraryPath, variables).filter((folder) => folder.startsWith(root));
  expect(findCudnn('', ours('').reverse())).toBe(join(wheel, 'libcudnn.so.9'));
  expect(findCudnn(system, ours(system))).toBe(join(system, 'libcudnn.so.9'));
});

test('a driver that is too old is named as the cause', () => {
  expect(() => openLibraries(cudaAddon(), 11080, '')).toThrow(/driver is too old for CUDA 12/);
});

test('the addon refuses what is not a handle, and a library that is not there', () => {
  const addon = cudaAddon();
  for (const wrong of [undefined, 1, {}, 'gpu']) expect(() => addon.allocate(wrong, 16)).toThrow(/handle/);
  expect(() => addon.openLibrary('support', '/no/such/library.so')).toThrow(/no\/such\/library/);
  expect(() => addon.compile('source', [])).toThrow();
});
