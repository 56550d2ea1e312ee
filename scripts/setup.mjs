// All the set-up that a fresh clone needs. Steps whose inputs have not changed are skipped.
//
//   node scripts/setup.mjs [--tests] [--native]
//
// --tests   also fetches NVRTC, clang-format and ONNX's node tests
// --native  stops before building the TypeScript

import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { buildAddons, buildPackages, installPackages } from './setup/builds.mjs';
import { ROOT, reportFailure, requirePrograms, SetupError } from './setup/commands.mjs';
import { fetchClangFormat, fetchHeaders, fetchNvrtc, fetchOnnxNodeTests } from './setup/downloads.mjs';

function checkPlatform() {
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    throw new SetupError(`Sinter needs Node.js 20.19 or later; this is ${process.version}.`);
  }
  if (process.platform !== 'linux') throw new SetupError(`Sinter runs on Linux; this is ${process.platform}.`);
}

reportFailure(() => {
  const { values } = parseArgs({ options: { tests: { type: 'boolean' }, native: { type: 'boolean' } } });
  checkPlatform();
  // The first time, name everything that is missing before spending minutes on downloads.
  if (!fs.existsSync(path.join(ROOT, 'native/build'))) requirePrograms(['python', 'cmake', 'make', 'compiler']);
  installPackages();
  fetchHeaders();
  if (values.tests) {
    fetchNvrtc();
    fetchClangFormat();
    fetchOnnxNodeTests();
  }
  buildAddons();
  if (!values.native) buildPackages();
});
