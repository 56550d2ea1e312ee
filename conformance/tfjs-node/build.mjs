// Builds tfjs-node into .cache/tfjs-node, against conda-forge's TensorFlow 2.19 for CPUs with AVX2. It takes 700 MB.
//
//   node conformance/tfjs-node/build.mjs

import fs from 'node:fs';
import path from 'node:path';
import { CACHE, ROOT, reportFailure, requirePrograms, run } from '../../scripts/setup/commands.mjs';
import { unpackConda } from '../../scripts/setup/downloads.mjs';
import { announce, makeFolder } from '../../scripts/setup/steps.mjs';

const HERE = path.join(ROOT, 'conformance/tfjs-node');
const MANIFESTS = ['package.json', 'package-lock.json'];
const read = (file) => fs.readFileSync(path.join(HERE, file), 'utf8');

function install(target) {
  for (const file of MANIFESTS) fs.writeFileSync(path.join(target, file), read(file));
  run('npm', ['ci', '--prefix', target, '--ignore-scripts', '--no-audit', '--no-fund'], { quiet: true });
  // Without a copy of tfjs of its own, it finds the project's, which is the one that builds the models.
  const scope = path.join(target, 'node_modules/@tensorflow');
  for (const name of fs.readdirSync(scope)) {
    if (name !== 'tfjs-node') fs.rmSync(path.join(scope, name), { recursive: true });
  }
  return path.join(scope, 'tfjs-node');
}

function compile(source, conda) {
  const folder = path.join(source, 'lib/napi-v8');
  fs.mkdirSync(folder, { recursive: true });
  const includes = [path.join(conda, 'include'), path.join(ROOT, 'node_modules/node-api-headers/include')];
  run(process.env.CXX || 'c++', [
    ...['-std=c++17', '-O2', '-shared', '-fPIC', '-w', '-DNAPI_VERSION=8', '-DNODE_GYP_MODULE_NAME=tfjs_binding'],
    ...includes.map((include) => `-I${include}`),
    ...['tfjs_backend.cc', 'tfjs_binding.cc'].map((file) => path.join(source, 'binding', file)),
    ...['libtensorflow.so.2', 'libtensorflow_framework.so.2'].map((file) => path.join(conda, 'lib', file)),
    ...['-o', path.join(folder, 'tfjs_binding.node')],
  ]);
}

reportFailure(() => {
  const folder = path.join(CACHE, 'tfjs-node');
  makeFolder(folder, [...MANIFESTS, 'conda.json', 'build.mjs'].map(read), (target, scratch) => {
    requirePrograms(['python', 'compiler']);
    announce('fetching tfjs-node and TensorFlow');
    const source = install(target);
    const conda = path.join(target, 'conda');
    const packages = Object.entries(JSON.parse(read('conda.json'))).map(([file, sha256]) => ({
      file,
      sha256,
      take: '.',
    }));
    unpackConda(packages, conda, scratch);
    announce("compiling tfjs-node's binding");
    compile(source, conda);
  });
  console.log(`tfjs-node is in ${folder}`);
});
