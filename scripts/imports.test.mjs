// Holds the direction of imports that docs/architecture.md describes.

import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './setup/commands.mjs';

/** Each package's folder, and the packages that its source may import. */
const PACKAGES = {
  native: [],
  'packages/core': [],
  'packages/cpu': ['core'],
  'packages/cuda': ['core', 'cpu', 'native'],
  'packages/runtime': ['core', 'cpu', 'cuda'],
  'packages/serving': ['core', 'runtime'],
  'packages/distributed': ['core', 'cuda', 'runtime'],
  'packages/tensor': ['core', 'runtime', 'serving', 'distributed'],
  'integrations/tfjs': ['core', 'runtime', 'serving', 'distributed'],
  'integrations/onnxruntime': ['core', 'native', 'runtime', 'serving'],
  'integrations/register': ['core', 'native', 'runtime', 'tfjs', 'onnxruntime'],
  cli: ['core', 'native', 'cuda', 'runtime', 'distributed', 'tensor', 'tfjs', 'onnxruntime'],
};

/** core's folders, lowest first. Those on one line may import each other, and `.` is the files beside the folders. */
const CORE_LAYERS = [
  ['.', 'symbolic'],
  ['primitives'],
  ['generalisation'],
  ['ops'],
  ['passes'],
  ['gradients'],
  ['numerics'],
  ['program'],
];

const IMPORT = /^(?:import|export)( type)?\b[^;']*(?:from )?'([^']+)';/gm;

function importsIn(folder) {
  const source = path.join(ROOT, folder, 'src');
  const files = fs.readdirSync(source, { recursive: true }).filter((file) => /(?<!\.test|testing\/.*)\.ts$/.test(file));
  return files.flatMap((file) =>
    Array.from(fs.readFileSync(path.join(source, file), 'utf8').matchAll(IMPORT), ([, type, specifier]) => ({
      file,
      specifier,
      isType: Boolean(type),
      target: specifier.startsWith('.') ? path.join(file, '..', specifier).replace(/\.js$/, '.ts') : undefined,
    })),
  );
}

test.each(Object.entries(PACKAGES))('%s imports only the packages below it', (folder, allowed) => {
  const imports = importsIn(folder);
  expect(imports).not.toEqual([]);
  const isAllowed = ({ specifier, target }) =>
    target ? !target.startsWith('..') : !specifier.startsWith('@sinter/') || allowed.includes(specifier.split('/')[1]);
  expect(imports.filter((each) => !isAllowed(each))).toEqual([]);
});

test("core's folders import only those below them", () => {
  const layerOf = (file) =>
    CORE_LAYERS.findIndex((layer) => layer.includes(file.includes('/') ? file.split('/')[0] : '.'));
  const imports = importsIn('packages/core').filter(({ file, target }) => target && file !== 'index.ts');
  expect(imports.filter(({ file }) => layerOf(file) < 0)).toEqual([]);
  // `Op` and `Device` name the types of what is built on them.
  const upward = imports.filter(
    ({ file, target, isType }) => layerOf(target) > layerOf(file) && !(isType && ['op.ts', 'device.ts'].includes(file)),
  );
  expect(upward).toEqual([]);
});

test.each(Object.keys(PACKAGES))('no module of %s loads one that loads it', (folder) => {
  let left = importsIn(folder).filter(({ target, isType }) => target && !isType);
  for (let count = Infinity; left.length < count; ) {
    count = left.length;
    const importers = new Set(left.map(({ file }) => file));
    left = left.filter(({ target }) => importers.has(target));
  }
  expect(left).toEqual([]);
});
