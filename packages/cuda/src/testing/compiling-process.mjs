// Acts out one scenario of jobs.test.ts on the built packages. It prints `ready` when the part to be timed begins.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { Background, complete, together } from '@sinter/core';
import { cudaAddon } from '@sinter/native';
import { openNvrtc } from '../../dist/discovery/libraries.js';
import { resultOf } from '../../dist/jobs.js';

const [nvrtc, scenario] = workerData ?? process.argv.slice(2);

/** A kernel whose compilation grows with `length`: a thousand take many seconds. */
const chain = (length) =>
  `extern "C" __global__ void run(float* x) { float v = *x; ${'v = tanf(v) + powf(v, x[1]);'.repeat(length)} *x = v; }`;

function start(length, count = 4) {
  const addon = cudaAddon();
  complete(openNvrtc(addon, nvrtc, 13));
  return Array.from({ length: count }, () => addon.compile(chain(length), ['--gpu-architecture=sm_90']));
}

const results = (jobs) => new Background(together(jobs.map((job) => resultOf(cudaAddon(), job)))).result();
const compiles = async (jobs) => (await results(jobs)).every((result) => result instanceof Uint8Array);
const ready = () => console.log('ready');

/** Leaves long compilations running on several threads, and more in the queue. */
async function keepCompiling() {
  for (const job of start(3000, 40).slice(0, 3)) {
    cudaAddon().hurryJob(job);
    cudaAddon().watchJob(job, () => {});
  }
  await setTimeout(50 + 400 * Math.random());
}

async function compilingWorker(role = 'worker') {
  const worker = new Worker(new URL(import.meta.url), { workerData: [nvrtc, role] });
  await once(worker, 'message');
  return worker;
}

async function awaitSignal(when, installed) {
  const handleAt = (moment) => {
    for (const signal of moment === installed ? ['SIGINT', 'SIGTERM'] : []) {
      process.on(signal, () => {
        console.log(`heard ${signal}`);
        process.exit(5);
      });
    }
  };
  setInterval(() => {}, 1000);
  handleAt('before');
  const jobs = start(when === 'during' ? 3000 : 10);
  for (const job of jobs) cudaAddon().hurryJob(job);
  await setTimeout(60);
  handleAt('during');
  if (when === 'after') await results(jobs);
  handleAt('after');
  ready();
}

const SCENARIOS = {
  async worker() {
    await keepCompiling();
    parentPort.postMessage('compiling');
    setInterval(() => {}, 1000);
  },
  'blocked worker'() {
    const [job] = start(3000, 1);
    parentPort.postMessage('compiling');
    complete(resultOf(cudaAddon(), job));
  },
  async 'is awaited'() {
    let turns = 0;
    setInterval(() => turns++).unref();
    const compiled = await compiles(start(10));
    ready();
    console.log(`yielded: ${turns > 10}, compiled: ${compiled}`);
  },
  'is hurried or cancelled'() {
    const addon = cudaAddon();
    const [dropped, waiting, hurried] = start(1, 60).slice(-3);
    addon.cancelJob(dropped);
    const wasDropped = addon.isJobDone(dropped);
    complete(resultOf(addon, hurried));
    ready();
    console.log(`overtook: ${!addon.isJobDone(waiting)}, dropped: ${wasDropped}`);
  },
  'is left running': () => keepCompiling().then(ready),
  async 'meets process.exit'() {
    await keepCompiling();
    ready();
    process.exit(7);
  },
  async 'meets an uncaught error'() {
    await keepCompiling();
    ready();
    throw new Error('unforeseen');
  },
  async 'meets the end of its worker'() {
    const worker = await compilingWorker();
    ready();
    await worker.terminate();
    console.log(`compiled: ${await compiles(start(1, 1))}`);
  },
  async 'is in a worker at process.exit'() {
    await compilingWorker();
    ready();
    process.exit(7);
  },
  async 'blocks a worker at process.exit'() {
    await compilingWorker('blocked worker');
    await setTimeout(200);
    ready();
    process.exit(7);
  },
  async 'leaves the limits alone'() {
    const limits = () => readFileSync('/proc/self/limits', 'utf8');
    const seen = new Set([limits()]);
    setInterval(() => seen.add(limits())).unref();
    await results(start(10));
    ready();
    console.log(`same: ${seen.add(limits()).size === 1}`);
  },
};

const signalled = isMainThread && /^signal (\w+), handler (\w+)$/.exec(scenario);
await (signalled ? awaitSignal(signalled[1], signalled[2]) : SCENARIOS[scenario]());
