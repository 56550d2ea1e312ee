import { afterEach, expect, it, vi } from 'vitest';
import { requirePrograms, run } from './commands.mjs';

afterEach(() => vi.unstubAllEnvs());

it('names every missing prerequisite at once', () => {
  vi.stubEnv('PATH', '/nowhere');
  expect(() => requirePrograms(['python', 'cmake', 'compiler'])).toThrow(
    /with pip; CMake; a C\+\+17 compiler.*\n.*install/,
  );
});

it('says how a program ended', () => {
  expect(() => run(process.execPath, ['-e', 'process.exit(3)'])).toThrow('failed with status 3');
  expect(() => run('no-such-program', [])).toThrow('no-such-program could not be started');
});
