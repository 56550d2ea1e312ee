import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { shippedPackages } from './builds.mjs';
import { ROOT } from './commands.mjs';

/**
 * Packs the root and every shipped package, as they are built now.
 * @param {string} destination
 */
export function pack(destination) {
  fs.mkdirSync(destination, { recursive: true });
  const folders = [ROOT, ...shippedPackages().map(({ folder }) => folder)];
  const args = ['pack', '--json', '--ignore-scripts', '--pack-destination', destination, ...folders];
  /** @type {{ name: string, filename: string, files: { path: string }[] }[]} */
  const packed = JSON.parse(execFileSync('npm', args, { cwd: ROOT, encoding: 'utf8', maxBuffer: 2 ** 28 }));
  return packed.map(({ name, filename, files }) => ({
    name,
    tarball: path.join(destination, filename),
    files: files.map((file) => file.path),
  }));
}
