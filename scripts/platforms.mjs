// Builds the addons for each platform, installs the tarball in a folder with spaces and accents in its name, and uses it
// there: all three frontends on the reference device, and then the GPU device and the command over a stub driver.
//
//   node scripts/platforms.mjs [linux-x64] [linux-arm64] [win32-x64]

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { ALL_TARGETS, crossBuild, toolFor, WORK } from './platforms/cross-builds.mjs';
import { machineFor } from './platforms/emulators.mjs';
import { buildPackages, installPackages } from './setup/builds.mjs';
import { ROOT, reportFailure, run, SetupError } from './setup/commands.mjs';
import { pack } from './setup/pack.mjs';

/** @typedef {import('./platforms/cross-builds.mjs').Target} Target */

const TESTING = path.join(ROOT, 'packages/cuda/src/testing');
/** It lies in the clone so that the hosts, which are large, are found in the clone's node_modules. */
const PROJECT = path.join(WORK, 'projet élève 数');
const SINTER = path.join(PROJECT, 'node_modules/sinter');
const TIME_LIMIT = 20 * 60 * 1000;

/** @param {Partial<Record<Target, string>>} addons */
function install(addons) {
  fs.rmSync(PROJECT, { recursive: true, force: true });
  fs.mkdirSync(SINTER, { recursive: true });
  const [{ tarball }] = pack(path.join(PROJECT, 'tarballs'), { rootOnly: true, addons });
  run('tar', ['-xzf', tarball, '-C', SINTER, '--strip-components=1']);
  fs.writeFileSync(path.join(PROJECT, 'package.json'), '{}');
  fs.copyFileSync(path.join(ROOT, 'scripts/testing/sample.mjs'), path.join(PROJECT, 'sample.mjs'));
  // It imports packages that the tarball keeps to itself.
  fs.copyFileSync(path.join(TESTING, 'stub-process.mjs'), path.join(SINTER, 'stub-process.mjs'));
}

/**
 * Lays the stub out as `sinter setup` does NVIDIA's wheels, and gives the variables that lead to it.
 * @param {Target} target
 * @param {string} addons
 * @param {import('./platforms/emulators.mjs').Machine} machine
 */
async function installStub(target, addons, { driverFolder, pathOf }) {
  const { buildStub, STUBBED, stubVariables } = await import(pathToFileURL(path.join(TESTING, 'stub-build.mjs')).href);
  const { PLATFORMS } = await import(pathToFileURL(path.join(ROOT, 'native/dist/platforms.js')).href);
  const { driver, fileOf, wheelFolders } = PLATFORMS[target];
  const stub = path.join(driverFolder, driver);
  const flags = target === 'win32-x64' ? ['-static'] : [];
  buildStub(path.join(addons, 'sinter_cuda.node'), stub, [toolFor(target, 'g++'), ...flags]);
  const data = path.join(PROJECT, `données ${target}`);
  const folder = path.join(data, 'sinter/libraries/stubs/nvidia/cu13', wheelFolders[0]);
  fs.mkdirSync(folder, { recursive: true });
  for (const library of STUBBED) fs.copyFileSync(stub, path.join(folder, fileOf(library, 13)));
  return { ...stubVariables(13), XDG_DATA_HOME: pathOf(data), SINTER_CACHE_DIR: pathOf(path.join(data, 'cache')) };
}

/**
 * @param {Target} target
 * @param {string} addons
 */
async function check(target, addons) {
  const machine = machineFor(target);
  /** @type {(status: number, args: string[], variables: NodeJS.ProcessEnv) => ReturnType<JSON['parse']>} */
  const node = (status, args, variables) => {
    // Under wine, Node.js cannot write to a pipe.
    const files = ['stdout', 'stderr'].map((name) => path.join(PROJECT, name));
    const streams = files.map((file) => fs.openSync(file, 'w'));
    const inherited = Object.entries(process.env).filter(([name]) => !/^(SINTER|CUDA)_/.test(name));
    const env = { ...Object.fromEntries(inherited), ...machine.variables, ...variables };
    const [program, ...before] = machine.node;
    const ended = spawnSync(program, [...before, ...args], {
      cwd: PROJECT,
      env,
      stdio: ['ignore', ...streams],
      timeout: TIME_LIMIT,
    });
    for (const stream of streams) fs.closeSync(stream);
    const [stdout, stderr] = files.map((file) => fs.readFileSync(file, 'utf8'));
    if (ended.status === status) return JSON.parse(stdout);
    throw new SetupError(
      `${target}: ${args.join(' ')} ended with ${ended.error ?? ended.signal ?? ended.status}.\n${stdout}${stderr}`,
    );
  };

  const sample = node(0, ['sample.mjs'], { SINTER_DEVICE: 'cpu' });
  assert.equal(sample.platform, target);
  console.log(`${target}${sample.glibc ? ` on glibc ${sample.glibc}` : ''}: ${sample.passed.join(', ')}`);

  const variables = await installStub(target, addons, machine);
  const gpu = node(0, ['node_modules/sinter/stub-process.mjs', '3'], variables);
  assert.equal(gpu.description, 'Stub GPU (CUDA 13.0, cuBLASLt 13.1.1, cuDNN 9.19.0)');
  assert.deepEqual([gpu.copies, gpu.reserved, gpu.spills], [[true, true], 0, target === 'win32-x64']);
  assert.match(`${gpu.matmul} ${gpu.convolution}`, /^cuBLASLt algo66.* cuBLASLt\+patches/);
  console.log(`${target}: opened the GPU device over a stub driver, copied, compiled and launched`);

  /** @type {{ checks: Record<string, string>[] }} */
  const { checks } = node(1, ['node_modules/sinter/entries/sinter.js', 'doctor', '--json'], variables);
  assert.equal(checks.find(({ name }) => name === 'NVRTC')?.source, 'sinter setup');
  const faults = checks.filter(({ status }) => status === 'fault').map(({ detail }) => detail);
  assert.match(faults.join('\n'), /^The self-check of generated kernels failed on Stub GPU.*$/);
  console.log(`${target}: doctor found the libraries, and that the stub computes nothing`);
}

await reportFailure(async () => {
  const named = /** @type {Target[]} */ (process.argv.slice(2));
  if (named.some((name) => !ALL_TARGETS.includes(name)))
    throw new SetupError(`The platforms are ${ALL_TARGETS.join(', ')}.`);
  const targets = named.length > 0 ? named : ALL_TARGETS;
  installPackages();
  buildPackages({ shippedOnly: true });
  const addons = Object.fromEntries(targets.map((target) => [target, crossBuild(target)]));
  install(addons);
  for (const target of targets) await check(target, addons[target]);
});
