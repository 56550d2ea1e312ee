// Builds the addons for every platform, on Linux on x86-64. The build folders are kept, so later builds are incremental.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { compileJobs } from '../setup/builds.mjs';
import { CACHE, ROOT, requirePrograms, run, SetupError } from '../setup/commands.mjs';
import { fetchHeaders, unpackConda } from '../setup/downloads.mjs';
import { announce, makeFolder } from '../setup/steps.mjs';
import { TOOLCHAINS } from './toolchains.mjs';

export const WORK = path.join(CACHE, 'platforms');
const TOOLCHAIN = path.join(WORK, 'toolchains');
const NODE_HEADERS = path.join(ROOT, 'node_modules/node-api-headers');

export const ADDONS = ['sinter_cuda.node', 'sinter_ort.node'];

/** By Node's names for them. */
export const TARGETS = {
  'linux-x64': { triple: 'x86_64-conda-linux-gnu', system: 'Linux' },
  'linux-arm64': { triple: 'aarch64-conda-linux-gnu', system: 'Linux' },
  'win32-x64': { triple: 'x86_64-w64-mingw32', system: 'Windows' },
};

/** @typedef {keyof typeof TARGETS} Target */

export const ALL_TARGETS = /** @type {Target[]} */ (Object.keys(TARGETS));

/** The newest glibc that the Linux addons may need: that of RHEL 8, and of Node.js 20 itself. */
const NEWEST_GLIBC = 28;

/**
 * @param {Target} target
 * @param {string} name Such as `g++`.
 */
export const toolFor = (target, name) => path.join(TOOLCHAIN, 'bin', `${TARGETS[target].triple}-${name}`);

/**
 * The folder that holds a target's C library.
 * @param {Target} target
 */
export const sysrootOf = (target) => path.join(TOOLCHAIN, TARGETS[target].triple, 'sysroot');

function fetchToolchains() {
  makeFolder(TOOLCHAIN, TOOLCHAINS, (folder, scratch) => {
    announce('fetching the cross-compilers');
    unpackConda(TOOLCHAINS, folder, scratch);
    // They would write conda's own folders into each addon's search path.
    for (const { triple } of Object.values(TARGETS)) {
      const releases = path.join(folder, 'lib/gcc', triple);
      for (const release of fs.readdirSync(releases)) fs.rmSync(path.join(releases, release, 'specs'), { force: true });
    }
  });
}

/**
 * Windows binds each import to a file's name, so the addons link to a library that stands for node.exe.
 * @param {string} folder
 */
function nodeImports(folder) {
  const library = path.join(folder, 'libnode.a');
  const definitions = path.join(NODE_HEADERS, 'def/node_api.def');
  const assembler = toolFor('win32-x64', 'as');
  if (!fs.existsSync(library)) {
    run(toolFor('win32-x64', 'dlltool'), ['-S', assembler, '-d', definitions, '-D', 'node.exe', '-l', library]);
  }
  return library;
}

/**
 * Throws if an addon needs what the oldest supported system lacks, and otherwise says what it needs.
 * @param {Target} target
 * @param {string} addon
 */
function checkNeeds(target, addon) {
  const headers = execFileSync(toolFor(target, 'objdump'), ['-p', addon], { encoding: 'utf8', maxBuffer: 2 ** 28 });
  const libraries = [...headers.matchAll(/(?:NEEDED|DLL Name:|R(?:UN)?PATH)\s+(\S+)/g)].map(([, name]) => name);
  const isOwn = /^(lib(c|m|dl|pthread|rt)\.so|ld-linux|api-ms-win-crt-|kernel32\.dll|node\.exe)/i;
  const glibc = Math.max(0, ...[...headers.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor)));
  const excess = [
    ...libraries.filter((name) => !isOwn.test(name)),
    ...(glibc > NEWEST_GLIBC ? [`glibc 2.${glibc}`] : []),
  ];
  if (excess.length > 0) throw new SetupError(`${addon} needs ${excess.join(', ')}, which users may lack.`);
  return glibc > 0 ? `glibc 2.${glibc}` : "the system's libraries";
}

/**
 * Gives the folder that holds the target's addons.
 * @param {Target} target
 */
export function crossBuild(target) {
  if (process.platform !== 'linux' || process.arch !== 'x64') {
    throw new SetupError('The addons of all platforms are built on Linux on x86-64.');
  }
  requirePrograms(['python', 'cmake', 'make']);
  fetchHeaders();
  fetchToolchains();
  const folder = path.join(WORK, target);
  fs.mkdirSync(folder, { recursive: true });
  const { system } = TARGETS[target];
  const variables = {
    CMAKE_BUILD_TYPE: 'Release',
    CMAKE_SYSTEM_NAME: system,
    CMAKE_CXX_COMPILER: toolFor(target, 'g++'),
    CMAKE_JS_INC: `${path.join(NODE_HEADERS, 'include')};${path.join(ROOT, 'node_modules/node-addon-api')}`,
    CMAKE_JS_LIB: system === 'Windows' ? nodeImports(folder) : '',
    // cudnn-frontend takes every compiler for Windows to be Microsoft's, with its pragmas and its lax conversions.
    CMAKE_CXX_FLAGS: system === 'Windows' ? '-fpermissive "-D__pragma(x)="' : '',
    SINTER_PORTABLE: 'ON',
  };
  announce(`building the addons for ${target}`);
  const definitions = Object.entries(variables).map(([name, value]) => `-D${name}=${value}`);
  run('cmake', ['-S', 'native', '-B', folder, ...definitions], { quiet: true });
  run('cmake', ['--build', folder, '--parallel', String(compileJobs())]);
  for (const addon of ADDONS) announce(`${addon} for ${target} needs ${checkNeeds(target, path.join(folder, addon))}`);
  return folder;
}
