// Steps that run only when their inputs have changed, and that count as done only once they have finished.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

const STAMP = '.sinter-stamp';

/** @param {unknown} inputs */
const fingerprint = (inputs) => createHash('sha256').update(JSON.stringify(inputs)).digest('hex');

/**
 * Whether `folder` was made, to the end, from these inputs.
 * @param {string} folder
 * @param {unknown} inputs
 */
export function isCurrent(folder, inputs) {
  const stamp = path.join(folder, STAMP);
  return fs.existsSync(stamp) && fs.readFileSync(stamp, 'utf8') === fingerprint(inputs);
}

/**
 * For a folder that another tool keeps up to date in place.
 * @param {string} folder
 * @param {unknown} inputs
 * @param {() => void} update
 */
export function updateFolder(folder, inputs, update) {
  if (isCurrent(folder, inputs)) return;
  fs.rmSync(path.join(folder, STAMP), { force: true });
  update();
  fs.writeFileSync(path.join(folder, STAMP), fingerprint(inputs));
}

/**
 * Makes a folder under another name and then renames it, so that it is never seen half made.
 * @param {string} folder
 * @param {unknown} inputs
 * @param {(target: string, scratch: string) => void} fill `scratch` is removed afterwards.
 */
export function makeFolder(folder, inputs, fill) {
  if (isCurrent(folder, inputs)) return;
  const scratch = `${folder}.partial`;
  const target = path.join(scratch, 'target');
  fs.rmSync(scratch, { recursive: true, force: true });
  fs.mkdirSync(target, { recursive: true });
  try {
    fill(target, scratch);
    fs.writeFileSync(path.join(target, STAMP), fingerprint(inputs));
    if (fs.existsSync(folder)) fs.renameSync(folder, path.join(scratch, 'old'));
    fs.renameSync(target, folder);
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}

/** @param {string} text */
export function announce(text) {
  console.error(`setup: ${text}`);
}
