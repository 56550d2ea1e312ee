// Uses each frontend of an installed Sinter, and compares it with its host or with known values. It writes its files in
// the current folder, and prints what passed as JSON.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { create, toBinary } from '@bufbuild/protobuf';
import { ModelProtoSchema } from 'onnx-buf';

const wave = (length) => Float32Array.from({ length }, (_, i) => Math.sin(i * i + 1));

function assertClose(actual, expected) {
  assert.equal(actual.length, expected.length);
  for (const [i, x] of actual.entries()) assert.ok(Math.abs(x - expected[i]) < 1e-4, `${x} is not ${expected[i]}`);
}

async function tensor() {
  const sn = await import('sinter');
  const x = sn.tensor(Float32Array.of(1, 2, 3, 4, 5, 6, 7, 8, 9), [1, 1, 3, 3]);
  const filter = sn.tensor(Float32Array.of(1, 0, 0, 2), [1, 1, 2, 2]);
  const convolve = sn.compile((image) => sn.conv2d(image, filter));
  assertClose(await convolve(x).data(), [11, 14, 20, 23]);
  assertClose(
    await sn
      .grad((w) => sn.sum(sn.conv2d(x, w)))(filter)
      .data(),
    [12, 16, 24, 28],
  );
}

async function tfjs() {
  const tf = await import('sinter/tfjs/node');
  const inputShape = [4, 4, 2];
  const layers = [
    tf.layers.conv2d({ inputShape, filters: 3, kernelSize: 2 }),
    tf.layers.flatten(),
    tf.layers.dense({ units: 2 }),
  ];
  const model = tf.sequential({ layers });
  model.compile({ optimizer: tf.train.sgd(0.01), loss: 'meanSquaredError' });
  const [x, y] = [tf.tensor(wave(64), [2, ...inputShape]), tf.ones([2, 2])];
  const { history } = await model.fit(x, y, { epochs: 2, verbose: 0 });
  assert.ok(history.loss[1] < history.loss[0]);
  assert.equal(tf.getBackend(), 'sinter');
  const predicted = await model.predict(x).data();
  await model.save(`file://${resolve('modèle')}`);
  await tf.setBackend('cpu');
  const loaded = await tf.loadLayersModel(`file://${resolve('modèle/model.json')}`);
  assertClose(predicted, await loaded.predict(x).data());
}

/** Sinter leaves Det to the CPU provider, so the model runs through the shim's allocator and copies. */
function onnxModel() {
  const port = (name, dims) => ({
    name,
    type: {
      value: {
        case: 'tensorType',
        value: {
          elemType: 1,
          shape: { dim: dims.map((size) => ({ value: { case: 'dimValue', value: BigInt(size) } })) },
        },
      },
    },
  });
  const graph = {
    name: 'sample',
    input: [port('x', [1, 1, 4, 4])],
    output: [port('y', [1, 2])],
    initializer: [{ name: 'w', dataType: 1, dims: [2n, 1n, 2n, 2n], floatData: [...wave(8)] }],
    node: [
      { opType: 'Conv', input: ['x', 'w'], output: ['a'] },
      { opType: 'Det', input: ['a'], output: ['b'] },
      { opType: 'Tanh', input: ['b'], output: ['y'] },
    ],
  };
  return toBinary(
    ModelProtoSchema,
    create(ModelProtoSchema, { irVersion: 9n, opsetImport: [{ version: 17n }], graph }),
  );
}

async function onnxruntime() {
  const ort = await import('onnxruntime-node');
  const { register, explain } = await import('sinter/onnxruntime');
  register(ort);
  const file = resolve('réseau 数.onnx');
  writeFileSync(file, onnxModel());
  const feeds = { x: new ort.Tensor(wave(16), [1, 1, 4, 4]) };
  const expected = await (await ort.InferenceSession.create(file)).run(feeds);
  for (const model of [file, onnxModel()]) {
    const session = await ort.InferenceSession.create(model, { executionProviders: ['sinter'] });
    assert.equal(explain(session).nodes.find(({ op }) => op === 'Conv').provider, 'sinter');
    assertClose((await session.run(feeds)).y.data, expected.y.data);
    await assert.rejects(session.run({ x: new ort.Tensor(wave(4), [4]) }));
    await session.release();
  }
}

async function worker() {
  const thread = new Worker(new URL(import.meta.url));
  const [[message], [status]] = await Promise.all([once(thread, 'message'), once(thread, 'exit')]);
  assert.deepEqual([message, status], ['done', 0]);
}

if (isMainThread) {
  const parts = { 'the tensor API': tensor, tfjs, 'ONNX Runtime': onnxruntime, 'a session in a worker': worker };
  for (const part of Object.values(parts)) await part();
  const glibc = process.platform === 'linux' ? process.report.getReport().header.glibcVersionRuntime : undefined;
  console.log(JSON.stringify({ platform: `${process.platform}-${process.arch}`, glibc, passed: Object.keys(parts) }));
} else {
  await onnxruntime();
  parentPort.postMessage('done');
}
