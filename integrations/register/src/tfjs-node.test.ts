import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FLAG, fakePackage, NO_GPU, project, ROOT } from './testing/project.js';

const REPORT = `if (!tf.getBackend()) throw new Error('no backend is selected');
tf.setBackend('tensorflow').then(() => {
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [2], kernelInitializer: 'ones' })] });
  const y = model.predict(tf.tensor([[1, 2]])).arraySync()[0][0];
  console.log(JSON.stringify([y, tf.getBackend(), tf.backend().constructor.name, typeof tf.node]));
});`;
const ON_SINTER = [3, 'tensorflow', 'SinterBackend', 'object'];

const PROGRAMS = {
  'app.mjs': `import * as tf from '@tensorflow/tfjs-node-gpu'; ${REPORT}`,
  'app.cjs': `const tf = require('@tensorflow/tfjs-node'); ${REPORT}`,
  'first.mjs': `import 'sinter/register'; import './app.mjs';`,
  'whose.cjs': `let whose; try { whose = require('@tensorflow/tfjs-node').whose; } catch (e) { whose = e.code; }
    import('@tensorflow/tfjs-node-gpu').then((tf) => tf.default.whose, (e) => e.code)
      .then((other) => console.log(JSON.stringify([whose, other])));`,
};

/** It names its exports as the real one does, for `import` to find. */
const REAL = `exports.whose = 'theirs'; exports.node = undefined; const __exportStar = () => {};
  __exportStar(require('@tensorflow/tfjs'), exports);`;
const installed = (code) => ({
  ...fakePackage('@tensorflow/tfjs-node', '4.22.0', code),
  ...fakePackage('@tensorflow/tfjs-node-gpu', '4.22.0', code),
});

const absent = project(PROGRAMS, ['@tensorflow/tfjs']);
const present = project({ ...PROGRAMS, ...installed(REAL) }, ['@tensorflow/tfjs']);

test.each([
  ['import, when it is not installed', absent, [...FLAG, 'app.mjs']],
  ['require, when it is not installed', absent, [...FLAG, 'app.cjs']],
  ['a static import after a first one, when it is installed', present, ['first.mjs']],
])('tfjs-node is Sinter for %s', (_, { run }, args) => {
  const places = [expect.any(String), expect.stringMatching(/0 of \d nodes stay on the CPU$/)];
  expect(run(args)).toMatchObject({ result: ON_SINTER, warnings: [], places });
});

test('with no GPU a program gets what it would have got, after one warning', () => {
  const [warnings, args] = [['SINTER_NO_GPU'], [...FLAG, 'whose.cjs']];
  expect(present.run(args, NO_GPU)).toMatchObject({ result: ['theirs', 'theirs'], warnings });
  expect(absent.run(args, NO_GPU)).toMatchObject({ result: ['MODULE_NOT_FOUND', 'ERR_MODULE_NOT_FOUND'], warnings });
});

test.each([
  ['3.21.0', /needs TensorFlow.js 4, not 3\.21\.0/],
  ['4.11.0', /two copies.*npm install @tensorflow\/tfjs@4\.11\.0/],
])('a tfjs-node with a tfjs %s of its own is kept, after one message with the cure', (version, message) => {
  const files = {
    ...PROGRAMS,
    ...installed(`exports.whose = 'theirs';`),
    ...fakePackage('@tensorflow/tfjs', version, ''),
  };
  const outcome = project(files).run([...FLAG, 'whose.cjs']);
  expect(outcome).toMatchObject({ result: ['theirs', 'theirs'], warnings: ['SINTER_HOST_VERSION'] });
  expect(outcome.stderr).toMatch(message);
});

test("the drop-in package needs no hook, and with no GPU gives tfjs's cpu backend the name", () => {
  const files = ['package.json', 'index.js'].map((file) => [
    `node_modules/@tensorflow/tfjs-node/${file}`,
    readFileSync(join(ROOT, 'entries/drop-in', file)),
  ]);
  const { run } = project({ ...PROGRAMS, ...Object.fromEntries(files) });
  expect(run(['app.cjs'])).toMatchObject({ result: ON_SINTER, warnings: [] });
  expect(run(['app.cjs'], NO_GPU)).toMatchObject({
    result: ON_SINTER.with(2, 'MathBackendCPU'),
    warnings: ['SINTER_NO_GPU'],
  });
});

test('a SavedModel is left to the tfjs-node that is installed, after one warning', () => {
  const real = `const tf = require('@tensorflow/tfjs');
    tf.registerBackend('tensorflow', () => new tf.MathBackendCPU(), 3);
    tf.setBackend('tensorflow');
    exports.node = { loadSavedModel: async (path) => [path, tf.getBackend(), tf.backend().constructor.name] };`;
  const program = `const tf = require('@tensorflow/tfjs-node'); const before = tf.getBackend();
    tf.node.loadSavedModel('a').then(() => tf.node.loadSavedModel('b')).then((got) => console.log(JSON.stringify([before, ...got])));`;
  const outcome = project({ 'app.cjs': program, ...installed(real) }, ['@tensorflow/tfjs']).run([...FLAG, 'app.cjs']);
  const result = ['sinter', 'b', 'tensorflow', 'MathBackendCPU'];
  expect(outcome).toMatchObject({ result, warnings: ['SINTER_MODEL_NOT_LOADED'] });
});
