// The programs in this folder at their smallest, on the reference device.

import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';

test.each([
  ['bad-arguments.mjs --tries 60', 0, /ok {3}growth of the peak/],
  ['memory-limit.mjs', 0, /ok {3}onnxruntime: reserved beyond/],
  ['workers.mjs --workers 3 --respawns 2', 0, /ok {3}growth of resident memory/],
  ['workers.mjs --workers 3 --exit 7', 7, /^$/],
  ['interruptions.mjs --only release|onnxruntime,.exit.while.compiling', 0, /ok {3}onnxruntime, exit/],
  ['soak.mjs --seconds 1 --batches 1,2', 0, /ok {3}growth of resident memory/],
])('%s', (command, status, lastCheck) => {
  const [program, ...args] = command.split(' ');
  const options = {
    env: { ...process.env, SINTER_DEVICE: 'cpu' },
    encoding: 'utf8',
    timeout: 100_000,
    killSignal: 'SIGKILL',
  };
  const result = spawnSync(process.execPath, ['--expose-gc', join(import.meta.dirname, program), ...args], options);
  expect(result.status, result.stdout + result.stderr).toBe(status);
  expect(result.stdout).toMatch(lastCheck);
});
