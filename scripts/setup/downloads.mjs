// Fetches the pinned headers, libraries and tools into .cache.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { CACHE, ROOT, requirePrograms, run, SetupError } from './commands.mjs';
import { CLANG_FORMAT, CUDNN_FRONTEND, HEADERS, NVRTC, ONNX_NODE_TESTS, RATTLER } from './pins.mjs';
import { announce, makeFolder } from './steps.mjs';

/**
 * @param {'install' | 'download'} command
 * @param {string[]} args
 */
function pip(command, args) {
  requirePrograms(['python']);
  const env = { PIP_DISABLE_PIP_VERSION_CHECK: '1', PIP_ROOT_USER_ACTION: 'ignore', PIP_USER: '0' };
  run('python3', ['-m', 'pip', command, '--no-deps', '--only-binary', ':all:', ...args], { env });
}

/**
 * @param {string} name The folder under .cache.
 * @param {string} requirement
 */
function installWheel(name, requirement) {
  const folder = path.join(CACHE, name);
  makeFolder(folder, requirement, (target) => {
    announce(`fetching ${requirement}`);
    pip('install', ['--no-compile', '--target', target, requirement]);
  });
  return folder;
}

/**
 * NVRTC comes with an alternative build of itself, 100 MB that nothing opens.
 * @param {string} file
 */
const isNeeded = (file) => !file.includes('.alt.so');

/**
 * @param {import('./pins.mjs').CondaPackage[]} packages
 * @param {string} target
 * @param {string} scratch
 */
export function unpackConda(packages, target, scratch) {
  requirePrograms(['python']);
  const env = { PYTHONPATH: installWheel('rattler', RATTLER) };
  for (const { file, sha256, take } of packages) {
    const unpacked = path.join(scratch, sha256);
    run('python3', [path.join(ROOT, 'scripts/setup/fetch_conda.py'), file, sha256, unpacked], { env });
    fs.cpSync(path.join(unpacked, take), target, { recursive: true, verbatimSymlinks: true, filter: isNeeded });
  }
}

/**
 * @param {string} target
 * @param {string} scratch
 */
function unpackCudnnFrontend(target, scratch) {
  const { requirement, python, platform, sha256 } = CUDNN_FRONTEND;
  const folder = path.join(scratch, 'frontend');
  pip('download', ['--python-version', python, '--platform', platform, '--dest', folder, requirement]);
  const wheel = path.join(folder, fs.readdirSync(folder)[0]);
  const found = createHash('sha256').update(fs.readFileSync(wheel)).digest('hex');
  if (found !== sha256) throw new SetupError(`${requirement} has the SHA-256 ${found}, not the pinned ${sha256}.`);
  run('python3', ['-m', 'zipfile', '--extract', wheel, folder]);
  fs.cpSync(path.join(folder, 'include'), target, { recursive: true });
}

/** Fills .cache/include. */
export function fetchHeaders() {
  makeFolder(path.join(CACHE, 'include'), [HEADERS, CUDNN_FRONTEND], (target, scratch) => {
    announce('fetching the CUDA, cuDNN and ONNX Runtime headers');
    unpackConda(HEADERS, target, scratch);
    unpackCudnnFrontend(target, scratch);
  });
}

/** Fills .cache/nvrtc/lib. */
export function fetchNvrtc() {
  makeFolder(path.join(CACHE, 'nvrtc'), NVRTC, (target, scratch) => {
    announce('fetching NVRTC, with which the tests compile kernels');
    unpackConda(NVRTC, path.join(target, 'lib'), scratch);
  });
}

/** Fills .cache/onnx-node-tests. */
export function fetchOnnxNodeTests() {
  makeFolder(path.join(CACHE, 'onnx-node-tests'), ONNX_NODE_TESTS, (target, scratch) => {
    announce("fetching ONNX's node tests");
    unpackConda(ONNX_NODE_TESTS, target, scratch);
  });
}

/** Returns the path of the program. */
export function fetchClangFormat() {
  return path.join(installWheel('clang-format', CLANG_FORMAT), 'clang_format/data/bin/clang-format');
}
