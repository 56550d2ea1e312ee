// Builds stub-libraries.cc for any platform.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

const SOURCE = readFileSync(new URL('stub-libraries.cc', import.meta.url), 'utf8');

/**
 * Writes a library that has every function of NVIDIA's that `addon` names.
 * @param {string} addon
 * @param {string} library
 * @param {string[]} command The compiler, and any flags.
 */
export function buildStub(addon, library, [compiler, ...flags] = ['g++']) {
  const names = new Set(readFileSync(addon, 'latin1').match(/(cu|nvrtc|cublasLt|cudnn)[A-Z]\w+/g));
  const others = [...names].filter((name) => !SOURCE.includes(` ${name}(`));
  const input = [SOURCE, ...others.map((name) => `extern "C" int ${name}() { return 0; }`)].join('\n');
  execFileSync(compiler, ['-shared', '-fPIC', ...flags, '-o', library, '-x', 'c++', '-'], { input });
}

/**
 * The variables of a sound machine with an H100's compute capability, and that version of CUDA.
 * @param {12 | 13} cuda
 */
export const stubVariables = (cuda) => ({
  STUB_DRIVER: cuda === 12 ? '12040' : '13000',
  STUB_CARD: '90',
  STUB_CLAIMS_POOLS: '1',
  STUB_POOLS: '1',
  STUB_INTEGRATED: '0',
  STUB_PINNED: String(2 ** 40),
  STUB_NVRTC: cuda === 12 ? '12090' : '13000',
  STUB_CUBLAS: cuda === 12 ? '120902' : '130101',
  STUB_CUDNN: '91900',
  STUB_CUDNN_CUDA: cuda === 12 ? '12090' : '13000',
});

/** The libraries that the stub is copied as. */
export const STUBBED = /** @type {const} */ (['cudart', 'nvrtc', 'cublasLt', 'cudnn', 'cudnn_graph']);
