import { copyFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { addonPath, platform } from '@sinter/native';
import { afterAll } from 'vitest';
import { buildStub, STUBBED, stubVariables } from './stub-build.mjs';

const root = mkdtempSync(join(tmpdir(), 'sinter-stub-'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

let driver;

/** The variables for a process that runs the real addon over a stub driver for CUDA 12.4, CUDA 12.9 and cuDNN 9.19. */
export function stubMachine() {
  if (!driver) {
    driver = join(root, platform().driver);
    buildStub(addonPath('sinter_cuda'), driver);
  }
  const libraries = mkdtempSync(join(root, 'libraries-'));
  for (const library of STUBBED) copyFileSync(driver, join(libraries, platform().fileOf(library, 12)));
  return {
    ...stubVariables(12),
    LD_LIBRARY_PATH: root,
    SINTER_LIBRARY_PATH: libraries,
    SINTER_CACHE_DIR: join(libraries, 'cache'),
    SINTER_DEVICE: undefined,
    SINTER_EMULATE: undefined,
    CUDA_VISIBLE_DEVICES: undefined,
  };
}
