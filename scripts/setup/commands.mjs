// Running other programs, and checking that they exist.

import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CACHE = path.join(ROOT, '.cache');

/** A failure that the user can act on. It is shown without a stack. */
export class SetupError extends Error {}

/** @param {() => void | Promise<void>} script */
export async function reportFailure(script) {
  try {
    await script();
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    console.error(error.message);
    process.exitCode = 1;
  }
}

/**
 * Runs a program in the repository's root. Its output goes to stderr, which leaves stdout to whatever follows set-up.
 * @param {string} program
 * @param {string[]} args
 * @param {{ env?: NodeJS.ProcessEnv, quiet?: boolean }} [options] `quiet` shows the output only on failure.
 */
export function run(program, args, { env, quiet = false } = {}) {
  const result = spawnSync(program, args, {
    cwd: ROOT,
    env: { ...process.env, ...env },
    stdio: quiet ? ['ignore', 'pipe', 'pipe'] : ['ignore', 2, 2],
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  if (result.status === 0) return;
  if (result.error) throw new SetupError(`${program} could not be started: ${result.error.message}`);
  if (quiet) process.stderr.write(Buffer.concat([result.stdout, result.stderr]));
  const ending = result.signal ? `was stopped by ${result.signal}` : `failed with status ${result.status}`;
  throw new SetupError(`\`${[path.basename(program), ...args].join(' ')}\` ${ending}.`);
}

/** @param {string} name A program that an npm dependency provides. */
export const npmProgram = (name) => path.join(ROOT, 'node_modules/.bin', name);

/** Each is met when one of its probes succeeds. */
const PREREQUISITES = {
  python: {
    what: 'Python 3.10 or later, with pip',
    debian: 'python3 python3-pip',
    probes: [['python3', '-c', 'import pip, sys; sys.exit(sys.version_info < (3, 10))']],
  },
  cmake: { what: 'CMake', debian: 'cmake', probes: [['cmake', '--version']] },
  make: {
    what: 'make or ninja',
    debian: 'make',
    probes: [
      ['make', '--version'],
      ['ninja', '--version'],
    ],
  },
  compiler: {
    what: 'a C++17 compiler',
    debian: 'g++',
    probes: [
      ['g++', '--version'],
      ['clang++', '--version'],
    ],
  },
};

/**
 * Throws one error that names everything missing.
 * @param {(keyof typeof PREREQUISITES)[]} names
 */
export function requirePrograms(names) {
  /** @param {string[]} probe */
  const works = ([program, ...args]) => spawnSync(program, args, { stdio: 'ignore' }).status === 0;
  const missing = names.map((name) => PREREQUISITES[name]).filter(({ probes }) => !probes.some(works));
  if (missing.length === 0) return;
  throw new SetupError(
    `Not found on PATH: ${missing.map(({ what }) => what).join('; ')}.\n` +
      `On Debian or Ubuntu: sudo apt-get install ${missing.map(({ debian }) => debian).join(' ')}`,
  );
}
