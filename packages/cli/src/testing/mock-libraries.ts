import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { addonPath } from '@sinter/native';
import { emptyFolder } from './command.js';

const SOURCE = fileURLToPath(new URL('mock-libraries.cc', import.meta.url));
const NOT_SUPPORTED = 801;
const FILES = ['cudart.so.12', 'nvrtc.so.12', 'cublasLt.so.12', 'cudnn.so.9', 'cudnn_graph.so.9'];

let built;

/** Every other function that the addon names is there too, and fails. */
function build() {
  const folder = emptyFolder();
  const names = new Set(readFileSync(addonPath('sinter_cuda'), 'latin1').match(/(cu|nvrtc|cublasLt|cudnn)[A-Z]\w+/g));
  const stubs = [...names].map((name) => `int ${name}() __attribute__((weak, alias("fail")));`);
  writeFileSync(join(folder, 'stubs.c'), [`static int fail() { return ${NOT_SUPPORTED}; }`, ...stubs].join('\n'));
  execFileSync('g++', ['-shared', '-fPIC', '-o', 'libcuda.so.1', SOURCE, '-x', 'c', 'stubs.c'], { cwd: folder });
  return folder;
}

/** The variables of a machine with a driver for CUDA 12.4, one GPU that cannot compute, CUDA 12.9 and cuDNN 9.19. */
export function mockMachine() {
  built ??= build();
  const libraries = emptyFolder();
  for (const file of FILES) copyFileSync(join(built, 'libcuda.so.1'), join(libraries, `lib${file}`));
  return {
    LD_LIBRARY_PATH: built,
    SINTER_LIBRARY_PATH: libraries,
    SINTER_DEVICE: undefined,
    CUDA_VISIBLE_DEVICES: undefined,
    MOCK_DRIVER: '12040',
    MOCK_CUDNN: '91900',
    MOCK_CUDNN_CUDA: '12090',
  };
}
