// Builds afresh, and packs each package and the root, which bundles them all, into tarballs/. They carry the addons
// of all platforms.

import fs from 'node:fs';
import path from 'node:path';
import { ALL_TARGETS, crossBuild } from './platforms/cross-builds.mjs';
import { buildPackages, installPackages, shippedPackages } from './setup/builds.mjs';
import { ROOT, reportFailure } from './setup/commands.mjs';
import { pack } from './setup/pack.mjs';

reportFailure(() => {
  installPackages();
  const tarballs = path.join(ROOT, 'tarballs');
  // tsc leaves the output of a source that has since been removed, and turbo's cache keeps that too.
  const stale = [tarballs, ...shippedPackages().map(({ folder }) => path.join(folder, 'dist'))];
  for (const folder of stale) fs.rmSync(folder, { recursive: true, force: true });
  process.env.TURBO_FORCE = 'true';
  buildPackages({ shippedOnly: true });
  const addons = Object.fromEntries(ALL_TARGETS.map((target) => [target, crossBuild(target)]));
  for (const { tarball } of pack(tarballs, { addons })) console.log(path.relative('.', tarball));
});
