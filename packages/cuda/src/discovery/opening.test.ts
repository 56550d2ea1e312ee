// The real addon, over a stub driver that acts as machines of other kinds.

import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { stubMachine } from '../testing/stub-machine.js';

const SCRIPT = fileURLToPath(new URL('../testing/stub-process.mjs', import.meta.url));
const CUDNN_FAILS = expect.stringMatching(
  /^SINTER_LIBRARY_FAILED cuDNN failed \(starting cuDNN.*NOT_INITIALIZED.*setup/,
);
const SOUND = { copies: [true, true], reserved: 0, convolution: expect.stringMatching(/^cuBLASLt\+patches/) };

function runOn(changes, mebibytes = 2) {
  const env = { ...process.env, ...stubMachine(), ...changes };
  const { status, stdout, stderr } = spawnSync(process.execPath, [SCRIPT, mebibytes], { env, encoding: 'utf8' });
  expect(status, stderr).toBe(0);
  return { ...JSON.parse(stdout), loaded: [...new Set(stderr.match(/(?<=stub: loaded ).*/g))] };
}

test('a T4 that pins 100 MiB copies more than it queues at once, and a cuDNN that cannot start gives way', () => {
  expect(runOn({ STUB_CARD: '75', STUB_PINNED: String(100 << 20) }, 260)).toMatchObject({
    ...SOUND,
    precisions: ['fp32', 'fp16'],
    pools: true,
    loaded: ['machine code'],
    matmul: expect.stringMatching(/^cuBLASLt algo66_/),
    warnings: [expect.stringMatching(/^SINTER_NO_PINNING/), CUDNN_FAILS],
  });
});

test('a virtual GPU with no pools, which is newer than NVRTC, runs on PTX and plain allocations', () => {
  const changes = { STUB_CARD: '120', STUB_NVRTC: '12040', STUB_CLAIMS_POOLS: '0', STUB_POOLS: '0' };
  expect(runOn(changes)).toMatchObject({
    ...SOUND,
    pools: false,
    loaded: ['PTX for compute_90'],
    warnings: [CUDNN_FAILS],
  });
});

test("a Thor whose pool cannot be made leaves the system memory, and passes over cuBLAS's bad algorithm", () => {
  expect(runOn({ STUB_CARD: '110', STUB_INTEGRATED: '1', STUB_POOLS: '0', STUB_CUBLAS: '120901' })).toMatchObject({
    ...SOUND,
    pools: false,
    limit: 6 * 2 ** 30,
    loaded: ['PTX for compute_100'],
    matmul: expect.stringMatching(/^cuBLASLt algo21_/),
  });
});

test('a cache that cannot be written gives one warning, though the first check is compiled ahead of the device', () => {
  const script = `import { complete } from '@sinter/core';
    import { openCudaDevice } from '@sinter/cuda';
    const [cacheDir, libraryPath] = [process.execPath, process.env.SINTER_LIBRARY_PATH];
    try {
      complete(openCudaDevice({ index: 0, cacheDir, libraryPath }));
    } catch (error) {
      console.log(error.message);
    }`;
  const options = { env: { ...process.env, ...stubMachine() }, encoding: 'utf8' };
  const { stdout, stderr } = spawnSync(process.execPath, ['--input-type=module', '-e', script], options);
  // The stub computes nothing.
  expect(stdout).toMatch(/^The self-check of generated kernels failed/);
  expect(stderr.match(/SINTER_NO_CACHE/g)).toHaveLength(1);
});
