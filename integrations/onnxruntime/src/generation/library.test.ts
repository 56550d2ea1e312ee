import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { libraryOf } from './library.js';

/** Loads a package with one class. */
function install(name, version) {
  const folder = mkdtempSync(join(tmpdir(), 'sinter (a copy) '));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'dist/library.cjs');
  mkdirSync(join(folder, 'dist'));
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, version }));
  writeFileSync(file, 'exports.Model = class { async forward() { return await this._forward(); } };');
  return createRequire(file)(file);
}

it.for(['3.8.1', '4.0.0-next.1'])("finds the copy of version %s that a model's class is from", async (version) => {
  const library = install('@huggingface/transformers', version);
  const { prepareStackTrace, stackTraceLimit } = Error;
  expect(await libraryOf(library.Model.prototype)()).toBe(library);
  expect([Error.prepareStackTrace, Error.stackTraceLimit]).toEqual([prepareStackTrace, stackTraceLimit]);
});

it.for([
  ['@huggingface/transformers', '5.0.0', '5.0.0, and Sinter knows versions 3 and 4'],
  ['@huggingface/transformers', '30.0.0', '30.0.0'],
  ['an-application', '4.0.0', 'bundled'],
])('refuses %s %s', ([name, version, reason]) => {
  expect(libraryOf(install(name, version).Model.prototype)).toContain(reason);
});
