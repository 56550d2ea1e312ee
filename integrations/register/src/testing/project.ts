// A user's project, with the checkout linked in as `sinter`. Its programs run on the built packages.

import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll } from 'vitest';

export const ROOT = fileURLToPath(new URL('../../../..', import.meta.url));

export const FLAG = ['--import', 'sinter/register'];
export const NO_GPU = { SINTER_DEVICE: 'auto', CUDA_VISIBLE_DEVICES: '' };

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'sinter register ')));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** `links` are packages of the checkout's. */
export function project(files, links = []) {
  const folder = mkdtempSync(join(scratch, 'project-'));
  const place = (name) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    return join(folder, name);
  };
  for (const [name, contents] of Object.entries(files)) writeFileSync(place(name), contents);
  symlinkSync(ROOT, place('node_modules/sinter'));
  for (const name of links) symlinkSync(join(ROOT, 'node_modules', name), place(`node_modules/${name}`));

  function run(args, variables = {}) {
    const env = { ...process.env, NODE_PATH: '', SINTER_LOG_MODELS: '1', SINTER_PRECISION: 'fp32', ...variables };
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: folder, env, encoding: 'utf8' });
    return {
      result: status === 0 ? JSON.parse(stdout.trim().split('\n').at(-1)) : stderr,
      warnings: stderr.match(/(?<=^\(node:\d+\) \[)\w+/gm) ?? [],
      places: stderr.match(/(?<=^sinter: .* runs on ).*/gm) ?? [],
      stderr,
    };
  }
  return { folder, run };
}

/** The files of a package whose main file holds `code`. */
export const fakePackage = (name, version, code, within = '') => ({
  [`${within}node_modules/${name}/package.json`]: JSON.stringify({ name, version, main: 'dist/index.js' }),
  [`${within}node_modules/${name}/dist/index.js`]: code,
});
