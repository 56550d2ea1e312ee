// All the set-up that a fresh clone needs. Steps whose inputs have not changed are skipped.
//
//   node scripts/setup.mjs [--tests] [--native] [--prepare] [--downloads]
//
// --tests      also fetches NVRTC, clang-format and ONNX's node tests, and makes the compiler's warnings errors
// --native     stops before building the TypeScript
// --prepare    is for npm, which has installed the packages itself: it builds only what users get
// --downloads  fetches the headers and the tests' data, and stops. It can run beside `npm run lint`

import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { buildAddons, buildPackages, installPackages } from './setup/builds.mjs';
import { ROOT, reportFailure, requirePrograms, SetupError } from './setup/commands.mjs';
import { fetchClangFormat, fetchHeaders, fetchNvrtc, fetchOnnxNodeTests } from './setup/downloads.mjs';
import { announce } from './setup/steps.mjs';

function checkNode() {
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    throw new SetupError(`Sinter needs Node.js 20.19 or later; this is ${process.version}.`);
  }
}

reportFailure(() => {
  const flag = /** @type {const} */ ({ type: 'boolean' });
  const options = { tests: flag, native: flag, prepare: flag, downloads: flag };
  const { tests, native, prepare, downloads } = parseArgs({ options }).values;
  checkNode();
  const hasAddons = process.platform === 'linux' && ['x64', 'arm64'].includes(process.arch);
  if (!hasAddons) {
    const platform = `${process.platform} on ${process.arch}`;
    if (tests || native) throw new SetupError(`The addons and the tests are built on Linux; this is ${platform}.`);
    announce(
      `no addon is built on ${platform}, so this build will use no GPU${process.platform === 'win32' ? '; the tarballs have one' : ''}`,
    );
  } else if (!fs.existsSync(path.join(ROOT, 'native/build'))) {
    // The first time, name everything that is missing before spending minutes on downloads.
    requirePrograms(['python', 'cmake', 'make', 'compiler']);
  }
  if (!prepare && !downloads) installPackages();
  if (hasAddons) fetchHeaders();
  if (tests || downloads) {
    fetchNvrtc();
    fetchOnnxNodeTests();
  }
  if (downloads) return;
  if (tests) fetchClangFormat();
  if (hasAddons) buildAddons({ strict: tests });
  if (!native) buildPackages({ shippedOnly: prepare });
});
