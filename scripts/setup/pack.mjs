import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { DROP_IN, shippedPackages } from './builds.mjs';
import { ROOT } from './commands.mjs';

/**
 * @param {string} tarball
 * @param {(folder: string) => void} edit
 */
function editTarball(tarball, edit) {
  const cwd = fs.mkdtempSync(`${tarball}-`);
  try {
    execFileSync('tar', ['-xzf', tarball], { cwd });
    edit(path.join(cwd, 'package'));
    execFileSync('tar', ['-czf', tarball, 'package'], { cwd });
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
}

/**
 * `prepare` is only for git URLs, but npm asks whoever installs a tarball that names it to approve it.
 * @param {string} folder
 */
function dropScripts(folder) {
  const file = path.join(folder, 'package.json');
  const manifest = { ...JSON.parse(fs.readFileSync(file, 'utf8')), scripts: undefined };
  fs.writeFileSync(file, `${JSON.stringify(manifest, null, 2)}\n`);
}

/**
 * @param {string} native The folder of `@sinter/native`.
 * @param {Record<string, string>} addons
 */
function replaceAddons(native, addons) {
  fs.rmSync(path.join(native, 'build'), { recursive: true, force: true });
  for (const [platform, folder] of Object.entries(addons)) {
    for (const addon of fs.readdirSync(folder).filter((name) => name.endsWith('.node'))) {
      fs.cpSync(path.join(folder, addon), path.join(native, 'prebuilds', platform, addon));
    }
  }
}

/**
 * Packs the root and every shipped package, as they are built now.
 * @param {string} destination
 * @param {{ rootOnly?: boolean, addons?: Record<string, string> }} [options] `addons` has a folder for each platform,
 * whose addons go in place of this machine's.
 */
export function pack(destination, { rootOnly, addons } = {}) {
  fs.mkdirSync(destination, { recursive: true });
  const folders = [ROOT, ...(rootOnly ? [] : [...shippedPackages().map(({ folder }) => folder), DROP_IN])];
  const args = ['pack', '--json', '--ignore-scripts', '--pack-destination', destination, ...folders];
  /** @type {{ name: string, filename: string }[]} */
  const packed = JSON.parse(execFileSync('npm', args, { cwd: ROOT, encoding: 'utf8', maxBuffer: 2 ** 28 }));
  return packed.map(({ name, filename }) => {
    const tarball = path.join(destination, filename);
    if (name === '@sinter/native' && addons) editTarball(tarball, (folder) => replaceAddons(folder, addons));
    if (name === 'sinter') {
      editTarball(tarball, (folder) => {
        dropScripts(folder);
        if (addons) replaceAddons(path.join(folder, 'node_modules/@sinter/native'), addons);
      });
    }
    const entries = execFileSync('tar', ['-tzf', tarball], { encoding: 'utf8', maxBuffer: 2 ** 28 });
    return { name, tarball, files: entries.match(/(?<=^package\/).*[^/\n]$/gm) ?? [] };
  });
}
