// Lints all code: TypeScript, JavaScript and JSON with Biome, C++ with clang-format.
//
//   node scripts/style.mjs [--write]

import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { installPackages, nativeSources } from './setup/builds.mjs';
import { npmProgram, ROOT, reportFailure, run } from './setup/commands.mjs';
import { fetchClangFormat } from './setup/downloads.mjs';

/** Packages keep C++ too, such as the shim that runs generated kernels on the host. */
function packageSources() {
  return fs
    .readdirSync(path.join(ROOT, 'packages'), { recursive: true, encoding: 'utf8' })
    .filter((file) => /^[^/]+\/src\/.*\.(cc|h|cu|cuh)$/.test(file))
    .map((file) => `packages/${file}`);
}

const { write } = parseArgs({ options: { write: { type: 'boolean' } } }).values;
reportFailure(() => {
  installPackages();
  run(npmProgram('biome'), ['check', '--error-on-warnings', ...(write ? ['--write'] : [])]);
});
reportFailure(() => {
  run(fetchClangFormat(), [...(write ? ['-i'] : ['--dry-run', '-Werror']), ...nativeSources(), ...packageSources()]);
});
