// A user's program, to be copied into a project that has Sinter installed. It prints what one frontend computed, and where.
//
//   node user.mjs tensor|tfjs|onnxruntime import|require sinter|@sinter [PLATFORM-ARCH to pretend to be]

import { createRequire } from 'node:module';

const [frontend, style, packageName, pretence] = process.argv.slice(2);
const load = style === 'import' ? (name) => import(name) : createRequire(import.meta.url);

function loadFrontend(name) {
  // By now the host is loaded, and has chosen its own addon.
  if (pretence) {
    const [platform, arch] = pretence.split('-');
    Object.defineProperties(process, { platform: { value: platform }, arch: { value: arch } });
  }
  return load(`${packageName}/${name}`.replace(/^sinter\/tensor$/, 'sinter'));
}

const image = Float32Array.of(1, 2, 3, 4, 5, 6, 7, 8, 9);
const filter = Float32Array.of(1, 0, 0, 2);

const FRONTENDS = {
  async tensor() {
    const sn = await loadFrontend('tensor');
    const y = sn.conv2d(sn.tensor(image, [1, 1, 3, 3]), sn.tensor(filter, [1, 1, 2, 2]));
    return { data: await y.data(), device: sn.device().kind };
  },
  async tfjs() {
    const host = await load('@tensorflow/tfjs');
    const { stats } = await loadFrontend('tfjs');
    const tf = await loadFrontend('tfjs/node');
    const y = tf.conv2d(host.tensor(image, [1, 3, 3, 1]), tf.tensor(filter, [2, 2, 1, 1]), 1, 'valid');
    return { data: await y.data(), device: host.getBackend(), programs: stats()?.programsRun };
  },
  async onnxruntime() {
    const ort = await load('onnxruntime-node');
    const { register, explain } = await loadFrontend('onnxruntime');
    register(ort);
    const session = await ort.InferenceSession.create('model.onnx', { executionProviders: ['sinter'] });
    const { y } = await session.run({ x: new ort.Tensor(image, [1, 1, 3, 3]) });
    return { data: y.data, device: explain(session).nodes[0]?.provider ?? 'cpu' };
  },
};

const { data, ...where } = await FRONTENDS[frontend]();
console.log(JSON.stringify({ values: [...data], ...where }));
