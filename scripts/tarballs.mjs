// Builds afresh, and packs each package and the root, which bundles them all, into tarballs/.

import fs from 'node:fs';
import path from 'node:path';
import { installPackages, shippedPackages } from './setup/builds.mjs';
import { ROOT, reportFailure, run } from './setup/commands.mjs';
import { pack } from './setup/pack.mjs';

reportFailure(() => {
  installPackages();
  const tarballs = path.join(ROOT, 'tarballs');
  // tsc leaves the output of a source that has since been removed, and turbo's cache keeps that too.
  const stale = [tarballs, ...shippedPackages().map(({ folder }) => path.join(folder, 'dist'))];
  for (const folder of stale) fs.rmSync(folder, { recursive: true, force: true });
  run(process.execPath, ['scripts/setup.mjs', '--prepare'], { env: { TURBO_FORCE: 'true' } });
  for (const { tarball } of pack(tarballs)) console.log(path.relative('.', tarball));
});
