// Installs npm's packages, and builds the addons and the TypeScript.

import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { npmProgram, ROOT, requirePrograms, run } from './commands.mjs';
import { CUDNN_FRONTEND, HEADERS } from './pins.mjs';
import { announce, updateFolder } from './steps.mjs';

const NATIVE = path.join(ROOT, 'native');

/** A file that includes cudnn-frontend takes about this much memory to compile. */
const BYTES_PER_COMPILE = 2 ** 31;

/** How many files to compile at once. CMake's own variable has the last word. */
export const compileJobs = (variables = process.env) =>
  Number(variables.CMAKE_BUILD_PARALLEL_LEVEL) ||
  Math.max(1, Math.min(os.availableParallelism(), Math.floor(os.totalmem() / BYTES_PER_COMPILE)));

/** The C++ files, relative to the root. */
export function nativeSources() {
  return ['native/common', 'native/cuda', 'native/ort']
    .filter((folder) => fs.existsSync(path.join(ROOT, folder)))
    .flatMap((folder) => fs.readdirSync(path.join(ROOT, folder)).map((name) => `${folder}/${name}`))
    .filter((file) => /\.(cc|h)$/.test(file))
    .sort();
}

/** @param {string} file */
const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');

/**
 * npm lists what it has installed in node_modules/.package-lock.json, and writes that file last. Comparing the two
 * lists also recognises an `npm install` that the user ran.
 */
function packagesAreCurrent() {
  const record = 'node_modules/.package-lock.json';
  if (!fs.existsSync(path.join(ROOT, record))) return false;
  /** @typedef {Record<string, { version?: string, optional?: boolean }>} Packages */
  /** @type {Packages} */
  const installed = JSON.parse(read(record)).packages;
  /** @type {Packages} */
  const wanted = JSON.parse(read('package-lock.json')).packages;
  return Object.entries(wanted)
    .filter(([folder]) => folder.includes('node_modules/'))
    .every(([folder, { version, optional }]) => (installed[folder] ? installed[folder].version === version : optional));
}

export function installPackages() {
  if (packagesAreCurrent()) return;
  announce("installing npm's packages");
  run('npm', ['ci', '--include=dev', '--no-audit', '--no-fund']);
}

/** CMake refuses a build folder that was made in another place, as in a clone that has been moved or copied. */
function forgetMovedBuild() {
  const cache = 'native/build/CMakeCache.txt';
  if (!fs.existsSync(path.join(ROOT, cache)) || read(cache).includes(`\nCMAKE_HOME_DIRECTORY:INTERNAL=${NATIVE}\n`))
    return;
  for (const stale of [cache, 'native/build/CMakeFiles'])
    fs.rmSync(path.join(ROOT, stale), { recursive: true, force: true });
}

/** @param {{ strict?: boolean }} options `strict` makes warnings errors, in this build and in later ones. */
export function buildAddons({ strict }) {
  const sources = ['native/CMakeLists.txt', ...nativeSources()].map((file) => [file, read(file)]);
  const binding = JSON.parse(read('node_modules/node-addon-api/package.json')).version;
  updateFolder(path.join(NATIVE, 'build/Release'), [sources, binding, HEADERS, CUDNN_FRONTEND], () => {
    requirePrograms(['cmake', 'make', 'compiler']);
    announce('building the addons (a minute or two the first time)');
    forgetMovedBuild();
    // `build` alone would not configure again after an interrupted first attempt.
    const options = ['--directory', NATIVE, '--log-level', 'error'];
    run(npmProgram('cmake-js'), ['configure', ...options, ...(strict ? ['--CDSINTER_WERROR=ON'] : [])], {
      quiet: true,
    });
    run(npmProgram('cmake-js'), ['build', ...options, '--parallel', String(compileJobs())]);
  });
}

/** The workspaces that users get, each with its real folder. */
export function shippedPackages() {
  /** @type {string[]} */
  const names = JSON.parse(read('package.json')).bundleDependencies;
  return names.map((name) => ({ name, folder: fs.realpathSync(path.join(ROOT, 'node_modules', name)) }));
}

/** The package that is installed under tfjs-node's name. */
export const DROP_IN = path.join(ROOT, 'entries/drop-in');

/** Imported by each of the root package's entries. */
const BUILT = 'dist/Sinter is not built - run npm run build or reinstall with scripts allowed.js';

/** @param {{ shippedOnly?: boolean }} [options] */
export function buildPackages({ shippedOnly } = {}) {
  if (!fs.existsSync(path.join(ROOT, '.turbo'))) announce('building the packages');
  const env = { TURBO_TELEMETRY_DISABLED: '1', TURBO_NO_UPDATE_NOTIFIER: '1' };
  const filters = shippedOnly ? shippedPackages().map(({ name }) => `--filter=${name}`) : [];
  // Windows cannot start the links in node_modules/.bin.
  const turbo = path.join(ROOT, 'node_modules/turbo/bin/turbo');
  run(process.execPath, [turbo, 'run', 'build', '--output-logs=errors-only', ...filters], { env, quiet: true });
  for (const folder of [...shippedPackages().map((each) => each.folder), DROP_IN])
    fs.copyFileSync(path.join(ROOT, 'LICENSE'), path.join(folder, 'LICENSE'));
  fs.mkdirSync(path.join(ROOT, 'dist'), { recursive: true });
  fs.writeFileSync(path.join(ROOT, BUILT), '// The entries import this file so that its absence names the cure.\n');
}
