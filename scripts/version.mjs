// Applies the changesets. They know only the workspaces, so the root is then given the same version.

import fs from 'node:fs';
import path from 'node:path';
import { installPackages, shippedPackages } from './setup/builds.mjs';
import { npmProgram, reportFailure, run } from './setup/commands.mjs';

reportFailure(() => {
  installPackages();
  run(npmProgram('changeset'), ['version']);
  const { version } = JSON.parse(fs.readFileSync(path.join(shippedPackages()[0].folder, 'package.json'), 'utf8'));
  run('npm', ['pkg', 'set', `version=${version}`]);
  run('npm', ['install', '--no-audit', '--no-fund']);
});
