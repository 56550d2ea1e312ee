import { expect, test } from 'vitest';
import { floats, model, node } from '../../onnxruntime/src/testing/models.js';
import { FLAG, fakePackage, NO_GPU, project } from './testing/project.js';

const MODEL = model({
  inputs: { x: { type: 'float32', dims: [1, 2] } },
  constants: { w: floats([1, 2, 3, 4], [2, 2]) },
  nodes: [node('MatMul', ['x', 'w'], 'y')],
});
const Y = [7, 10];
const ON_SINTER = expect.stringMatching(/; 0 of 1 nodes stay on the CPU$/);

const INFER = `ort.InferenceSession.create('model.onnx')
  .then((session) => session.run({ x: new ort.Tensor('float32', Float32Array.of(1, 2), [1, 2]) }))
  .then(({ y }) => console.log(JSON.stringify([...y.data])));`;

const plain = project(
  {
    'model.onnx': MODEL,
    'app.mjs': `import * as ort from 'onnxruntime-node'; ${INFER}`,
    'app.cjs': `const ort = require('onnxruntime-node'); ${INFER}`,
    'first.mjs': `import 'sinter/register'; import './app.mjs'; import 'sinter/onnxruntime';`,
    // As in Next.js, which imports a route's packages side by side. The hook holds an import of Sinter half way.
    'stall.mjs': `let port; export const initialize = (given) => { port = given; };
      export const load = (url, context, next) =>
        url.endsWith('/dtype.js') ? new Promise((go) => { port.once('message', go); port.postMessage(0); }).then(() => next(url, context)) : next(url, context);`,
    'race.mjs': `import { once } from 'node:events'; import { createRequire, register } from 'node:module';
      const { port1, port2 } = new MessageChannel();
      register('./stall.mjs', import.meta.url, { data: port2, transferList: [port2] });
      await Promise.race([import('sinter'), once(port1, 'message')]);
      createRequire(import.meta.url)('./app.cjs');
      port1.postMessage(0); port1.close();`,
    'first.cjs': `require('sinter/register'); require('./app.cjs');`,
    'workers.mjs': `import 'sinter/register'; import { Worker } from 'node:worker_threads';
      new Worker('./app.mjs').on('exit', () => new Worker("require('./app.cjs')", { eval: true, execArgv: [] }));`,
  },
  ['onnxruntime-node'],
);

test.each([
  ['the flag', [...FLAG, 'app.mjs'], {}],
  ['NODE_OPTIONS', ['app.cjs'], { NODE_OPTIONS: FLAG.join(' ') }],
  ['a first import', ['first.mjs'], {}],
  ['the flag, while Sinter is being imported too,', ['--no-deprecation', ...FLAG, 'race.mjs'], {}],
  ['a first require', ['first.cjs'], {}],
])('%s puts a session on Sinter', (_, args, variables) => {
  expect(plain.run(args, variables)).toMatchObject({ result: Y, places: [ON_SINTER], warnings: [] });
});

test("workers follow a first import, whatever their flags and the process's", () => {
  const outcome = plain.run(['--max-old-space-size=999', 'workers.mjs']);
  expect(outcome).toMatchObject({ result: Y, places: [ON_SINTER, ON_SINTER], warnings: [] });
});

test('with no GPU a session is the stock one, after one warning', () => {
  const outcome = plain.run([...FLAG, 'app.mjs'], NO_GPU);
  expect(outcome).toMatchObject({
    result: Y,
    warnings: ['SINTER_NO_GPU'],
    places: [expect.stringMatching(/own providers/)],
  });
});

/** It answers [0, 0], and notes its binding as a real one does by loading it. */
const OLD_RELEASE = `
  require.cache[require('node:path').join(__dirname, '../bin/napi-v3/onnxruntime_binding.node')] = {};
  exports.Tensor = class {};
  exports.registerBackend = () => {};
  exports.InferenceSession = { create: async () => ({ run: async () => ({ y: { data: [0, 0] } }) }) };`;

const pinning = (version, files = {}) => ({
  'model.onnx': MODEL,
  ...fakePackage('embedder', '1.0.0', `module.exports = require('onnxruntime-node');`),
  ...fakePackage('onnxruntime-node', version, OLD_RELEASE, 'node_modules/embedder/'),
  'app.cjs': `const ort = require('embedder'); ${INFER}`,
  ...files,
});

test("a package that pins an old release gets the project's, but only with a GPU", () => {
  const { run } = project(pinning('1.24.3'), ['onnxruntime-node']);
  expect(run([...FLAG, 'app.cjs'])).toMatchObject({ result: Y, places: [ON_SINTER], warnings: [] });
  expect(run([...FLAG, 'app.cjs'], NO_GPU)).toMatchObject({ result: [0, 0], warnings: ['SINTER_NO_GPU'] });
});

test('a package from before 1.17 keeps its own tensors', () => {
  const common = `
    let backend;
    exports.Tensor = class { constructor(type, data, dims) { Object.assign(this, { type, data, dims }); } };
    exports.registerBackend = (_, given) => { backend = given; };
    exports.InferenceSession = {
      async create(model) {
        const handler = await backend.createSessionHandler(model, { executionProviders: ['cpu', 'wasm'] });
        return { run: (feeds) => handler.run(feeds, { y: null }, {}) };
      },
    };`;
  const files = pinning('1.14.0', fakePackage('onnxruntime-common', '1.14.0', common, 'node_modules/embedder/'));
  const outcome = project(files, ['onnxruntime-node']).run([...FLAG, 'app.cjs']);
  expect(outcome).toMatchObject({ result: Y, places: [ON_SINTER], stderr: expect.not.stringContaining('wasm') });
});

test('an old release that cannot be replaced is kept, after one message with the cure', () => {
  const late = `require('embedder'); require('sinter/register'); require('./app.cjs');`;
  const outcome = project(pinning('1.21.0', { 'late.cjs': late })).run(['late.cjs']);
  expect(outcome).toMatchObject({ result: [0, 0], warnings: ['SINTER_HOST_VERSION'] });
  expect(outcome.stderr).toMatch(/1\.25\.1 or later.* 1\.21\.0 .*npm install onnxruntime-node/);
});

test('without the hook, an old release or a second copy is an error with the versions and the cure', () => {
  const program = `
    const { register, forTransformers } = require('sinter/onnxruntime');
    const old = require('embedder');
    const attempts = [() => register(old), forTransformers, () => register(require('onnxruntime-node'))];
    console.log(JSON.stringify(attempts.map((attempt) => { try { attempt(); } catch (e) { return e.code + ' ' + e.message; } })));`;
  const { result } = project(pinning('1.24.3', { 'app.cjs': program }), ['onnxruntime-node']).run(['app.cjs']);
  expect(result).toEqual([
    expect.stringMatching(/^HOST_VERSION .*1\.25\.1 or later, not 1\.24\.3 .*"overrides"/),
    expect.stringMatching(/^HOST_VERSION .*not 1\.24\.3 .*the project's 1\.\d+.*sinter\/register/),
    expect.stringMatching(/^HOST_VERSION .*has 1\.24\.3 \(in .*embedder.*\) and 1\.\d+/),
  ]);
});
