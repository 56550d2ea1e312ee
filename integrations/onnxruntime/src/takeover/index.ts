// What sinter/register does to onnxruntime-node. Nothing here is public.

import { resolve } from 'node:path';
import { printable } from '@sinter/core';
import { findRuntime } from '@sinter/runtime';
import {
  type Copy,
  copyIn,
  copySeenFrom,
  describeCopy,
  isAtLeast,
  isSupported,
  loadCopy,
  loadedCopies,
  MIN_VERSION,
} from '../copies.js';
import { hasPlainTensors, withPlainTensors } from './plain-tensors.js';
import { takeOverSessions } from './sessions.js';

let hasWarned = false;

function warnOnce(copy: Copy, cure: string): void {
  if (hasWarned) return;
  hasWarned = true;
  const problem = `Sinter needs onnxruntime-node ${MIN_VERSION} or later, so the models of ${describeCopy(copy)} stay on the CPU`;
  process.emitWarning(printable(`${problem}. ${cure}`), { code: 'SINTER_HOST_VERSION' });
}

/** The supported copy that is loaded already, or else the project's if that is no older. */
function replacementFor(copy: Copy): Copy | undefined {
  const loaded = loadedCopies();
  if (loaded.length > 0) return loaded.find(isSupported);
  const projects = [import.meta.url, resolve(process.argv[1] ?? ''), resolve('package.json')].map(copySeenFrom);
  return projects.find((found) => found && isSupported(found) && isAtLeast(found.version, copy.version));
}

/** The exports that the copy in `folder` should have in place of its own, if any. It has not been loaded. */
export function substituteFor(folder: string): object | undefined {
  const copy = copyIn(folder);
  const replacement = replacementFor(copy);
  if (!replacement || replacement.folder === folder || !findRuntime()) return undefined;
  const ort = loadCopy(replacement);
  return hasPlainTensors(copy) ? withPlainTensors(copy, ort) : ort;
}

/** Puts the sessions of a loaded copy on Sinter, or says why not. */
export function takeOver(folder: string): void {
  const copy = copyIn(folder);
  if (isSupported(copy)) takeOverSessions(loadCopy(copy));
  else if (findRuntime()) {
    const cure =
      'Run `npm install onnxruntime-node@latest` in this project, and load sinter/register before all else: ' +
      'that release is then used in its place.';
    warnOnce(copy, cure);
  }
}
