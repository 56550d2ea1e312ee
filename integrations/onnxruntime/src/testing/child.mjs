// Runs sessions in a process of its own, on the built package, and ends as the scenario says.
//
//   node child.mjs SCENARIO MODEL

import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { explain, register } from '@sinter/onnxruntime';
import { findRuntime } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';

const [scenario, path] = isMainThread ? process.argv.slice(2) : workerData;
const feeds = { x: new ort.Tensor('float32', new Float32Array(768).fill(0.5), [1, 3, 16, 16]) };

register(ort);

// Without a GPU, asking for outputs to stay on it must do no harm.
const preferredOutputLocation = scenario === 'noGpu' ? 'gpu-buffer' : 'cpu';

const create = (options = {}) =>
  ort.InferenceSession.create(path, {
    executionProviders: [{ name: 'sinter', ...options }],
    logSeverityLevel: 4,
    preferredOutputLocation,
  });

/** Resolves once there are runs and loads under way that never stop coming. */
async function keepBusy() {
  const session = await create();
  await session.run(feeds);
  const repeat = (task) => task().then(() => repeat(task));
  for (let i = 0; i < 12; i++) repeat(() => session.run(feeds));
  repeat(() => create().then((other) => other.release()));
  await new Promise((resolve) => setTimeout(resolve, Math.random() * 20));
}

/** Resolves once a run is waiting for a download that never ends. */
async function stall() {
  const session = await create();
  await new Promise((resolve) => {
    findRuntime().device.downloadAsync = () => new Promise(() => resolve());
    session.run(feeds);
  });
}

async function busyWorker(inner) {
  const worker = new Worker(import.meta.filename, { workerData: [inner, path] });
  await once(worker, 'message');
  return worker;
}

async function printRun(session) {
  console.log(JSON.stringify([...(await session.run(feeds)).y.data]));
}

const scenarios = {
  async end() {
    await printRun(await create());
  },
  async exit() {
    await keepBusy();
    process.exit(7);
  },
  async throw() {
    await keepBusy();
    throw new Error('on purpose');
  },
  async serve() {
    await keepBusy();
    parentPort.postMessage('busy');
  },
  async terminate() {
    for (let round = 0; round < 3; round++) {
      const workers = await Promise.all([busyWorker('serve'), busyWorker('serve')]);
      await Promise.all(workers.map((worker) => worker.terminate()));
    }
    await printRun(await create());
  },
  async exitInWorker() {
    const [status] = await once(new Worker(import.meta.filename, { workerData: ['exit', path] }), 'exit');
    process.exitCode = status;
  },
  async exitWithWorker() {
    await busyWorker('serve');
    process.exit(7);
  },
  async serveStalled() {
    await stall();
    parentPort.postMessage('busy');
  },
  async exitInDownload() {
    await (await busyWorker('serveStalled')).terminate();
    await stall();
    process.exit(7);
  },
  async noGpu() {
    await printRun(await create());
    console.log(explain(await create({ deviceId: 0 })).device);
    await create({ strict: true }).catch((error) => console.log(error.code));
  },
};

await scenarios[scenario]();
