// The copies of onnxruntime-node in a project. They all name their library alike, so a process can use only one.

import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { SinterError } from '@sinter/core';
import { manifestOf, versionIn } from '@sinter/runtime/packages';

/** Earlier releases cannot give an If or a Loop to a plugin provider. */
export const MIN_VERSION = '1.25.1';

const ONE_COPY =
  `Run \`npm install onnxruntime-node@latest\`. If a package pins another release, also start Node.js with ` +
  '`--import sinter/register`, or add "overrides": { "onnxruntime-node": "$onnxruntime-node" } to package.json.';

export interface Copy {
  readonly folder: string;
  readonly version: string;
}

export const isAtLeast = (version: string, least: string): boolean =>
  version.localeCompare(least, 'en', { numeric: true }) >= 0;

export const isSupported = ({ version }: Copy): boolean => isAtLeast(version, MIN_VERSION);

export const describeCopy = ({ folder, version }: Copy): string => `${version} (in ${folder})`;

export const copyIn = (folder: string): Copy => ({ folder, version: versionIn(join(folder, 'package.json')) });

/** The copy that a module at `origin` would get. */
export function copySeenFrom(origin: string | undefined): Copy | undefined {
  const manifest = origin && manifestOf('onnxruntime-node', origin);
  return manifest ? copyIn(dirname(manifest)) : undefined;
}

export const loadCopy = ({ folder }: Copy): typeof import('onnxruntime-node') => createRequire(folder)(folder);

const BINDING = /^(.*[\\/]onnxruntime-node)[\\/]bin[\\/].*[\\/]onnxruntime_binding\.node$/;

/** Those whose native code this thread has loaded. */
export const loadedCopies = (): Copy[] =>
  Object.keys(createRequire(process.execPath).cache)
    .flatMap((file) => BINDING.exec(file)?.[1] ?? [])
    .map(copyIn);

function reject(problem: string): never {
  throw new SinterError('HOST_VERSION', `${problem}. ${ONE_COPY}`);
}

/** `unused` is another copy that the project has. */
export function checkSupported(copy: Copy, unused?: Copy): void {
  if (isSupported(copy)) return;
  const aside = unused ? `, which is used in place of the project's ${unused.version}` : '';
  reject(`Sinter needs onnxruntime-node ${MIN_VERSION} or later, not ${describeCopy(copy)}${aside}`);
}

/** Throws unless `copies` is at most one copy, of a release that Sinter runs in. */
export function checkCopies(copies: readonly Copy[]): void {
  if (copies.length > 1)
    reject(`A process can use one onnxruntime-node, and this has ${copies.map(describeCopy).join(' and ')}`);
  for (const copy of copies) checkSupported(copy);
}
