import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { complete, EMULATIONS } from '@sinter/core';
import { afterAll } from 'vitest';
import { cachesIn } from '../caches/disk-cache.js';
import { CudaDevice } from '../device.js';
import { capabilitiesOf } from '../discovery/capabilities.js';
import { openCudaDevice } from '../index.js';
import { hostAddon } from './host-addon.js';

const root = mkdtempSync(join(tmpdir(), 'sinter-test-'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

export const emptyFolder = () => mkdtempSync(join(root, 'folder-'));

export const deviceOver = (addon, cacheDir = emptyFolder(), emulate = []) =>
  new CudaDevice(
    addon,
    { info: capabilitiesOf(addon.describeGpu(0), emulate) },
    { driver: 0, nvrtc: 0, cublasLt: 0 },
    cachesIn(cacheDir),
  );

export const hostDevice = ({ cacheDir, emulate, ...options } = {}) => deviceOver(hostAddon(options), cacheDir, emulate);

export const gpuDevice = ({
  cacheDir = emptyFolder(),
  selfCheck = false,
  emulate = EMULATIONS.parse(process.env.SINTER_EMULATE ?? ''),
} = {}) =>
  complete(
    openCudaDevice({ index: 0, cacheDir, emulate, selfCheck, libraryPath: process.env.SINTER_LIBRARY_PATH ?? '' }),
  );

/** Under `SINTER_DEVICE=cuda`, a GPU that cannot be opened fails the tests instead of skipping them. */
export const hasGpu = (() => {
  try {
    return Boolean(gpuDevice());
  } catch (error) {
    if (error.code !== 'NO_GPU' || process.env.SINTER_DEVICE?.startsWith('cuda')) throw error;
    return false;
  }
})();

/** The host always, and the GPU where there is one. */
export const DEVICES = [{ where: 'host', open: hostDevice }, ...(hasGpu ? [{ where: 'GPU', open: gpuDevice }] : [])];
