// Times the candidates for some layers on the GPU, as the tuner does, but with every tile of the generated kernels.
//
//   npm run build && node packages/cuda/src/testing/time-layers.mjs [a pattern for the layers' names]

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as s from '@sinter/core';
import { familiesFor } from '../../dist/candidates/families.js';
import { openCudaDevice } from '../../dist/index.js';
import { LAYERS, stepOf } from './layer-shapes.mjs';

const cacheDir = mkdtempSync(join(tmpdir(), 'sinter-layers-'));
process.on('exit', () => rmSync(cacheDir, { recursive: true, force: true }));
const device = s.complete(openCudaDevice({ index: 0, cacheDir, libraryPath: process.env.SINTER_LIBRARY_PATH ?? '' }));
const { gpu, tuner } = device.context;

function prepare(name) {
  const body = stepOf(name);
  const triesOf = ({ name: engine, tries }) => (engine === 'generated' && tries > 0 ? Infinity : Math.min(tries, 4));
  return tuner.prepare(
    body,
    familiesFor(gpu, body, true).map((family) => ({ ...family, tries: triesOf(family) })),
  );
}

const names = Object.keys(LAYERS).filter((name) => new RegExp(process.argv[2] ?? '').test(name));
console.log(`${device.description}, in microseconds`);
for (const [i, trial] of s.complete(s.together(names.map(prepare))).entries()) {
  const timed = s.complete(tuner.rank(trial));
  const library = timed.find(({ candidate }) => candidate.call);
  const times = timed
    .filter((each) => each === library || !each.candidate.call)
    .map(
      ({ candidate, milliseconds }) =>
        `${candidate.name.replace(/generated | (algo|eng).*/, '')} ${(1000 * milliseconds).toFixed(1)}`,
    );
  console.log(`${names[i]}: ${times.join(', ')}`);
}
