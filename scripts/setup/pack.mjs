import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { shippedPackages } from './builds.mjs';
import { ROOT } from './commands.mjs';

/** The package that is installed under tfjs-node's name. */
const DROP_IN = path.join(ROOT, 'entries/drop-in');

/**
 * `prepare` is only for git URLs, but npm asks whoever installs a tarball that names it to approve it.
 * @param {string} tarball
 */
function dropScripts(tarball) {
  const cwd = fs.mkdtempSync(`${tarball}-`);
  try {
    execFileSync('tar', ['-xzf', tarball], { cwd });
    const file = path.join(cwd, 'package/package.json');
    const manifest = { ...JSON.parse(fs.readFileSync(file, 'utf8')), scripts: undefined };
    fs.writeFileSync(file, `${JSON.stringify(manifest, null, 2)}\n`);
    execFileSync('tar', ['-czf', tarball, 'package'], { cwd });
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
}

/**
 * Packs the root and every shipped package, as they are built now.
 * @param {string} destination
 * @param {{ rootOnly?: boolean }} [options]
 */
export function pack(destination, { rootOnly } = {}) {
  fs.mkdirSync(destination, { recursive: true });
  const folders = [ROOT, ...(rootOnly ? [] : [...shippedPackages().map(({ folder }) => folder), DROP_IN])];
  const args = ['pack', '--json', '--ignore-scripts', '--pack-destination', destination, ...folders];
  /** @type {{ name: string, filename: string, files: { path: string }[] }[]} */
  const packed = JSON.parse(execFileSync('npm', args, { cwd: ROOT, encoding: 'utf8', maxBuffer: 2 ** 28 }));
  dropScripts(path.join(destination, packed[0].filename));
  return packed.map(({ name, filename, files }) => ({
    name,
    tarball: path.join(destination, filename),
    files: files.map((file) => file.path),
  }));
}
