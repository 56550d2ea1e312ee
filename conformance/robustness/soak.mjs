// Runs batches of mixed sizes on all three frontends at once, and watches the memory and the event loop once they are warm.
//
//   node --expose-gc conformance/robustness/soak.mjs [--seconds 180] [--batches 1,2,3,5,8,13,21,32]

import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { finishBackground } from '@sinter/core';
import { device, memory, stats } from '@sinter/tensor';
import { checkAgreement, FRONTENDS, ON_REFERENCE, openClassifier } from './classifiers.mjs';
import { judge, MIB, optionsFrom } from './options.mjs';

const options = optionsFrom({ seconds: 180, batches: '1,2,3,5,8,13,21,32' });
const batches = options.batches.split(',').map(Number);
/** Enough for every shape to get its tuned program, if the work that each run starts is finished before the next. */
const WARM_RUNS = 80;
const PERIODS = 6;

const frontends = [];
for (const frontend of FRONTENDS)
  frontends.push({ frontend, jobs: batches.map(await openClassifier(frontend)), runs: 0 });
const expected = [];
for (const job of frontends[0].jobs) expected.push(await job());

async function run(entry, index) {
  checkAgreement(`${entry.frontend} on ${batches[index]} images`, await entry.jobs[index](), expected[index]);
  entry.runs++;
  // A server's requests arrive in tasks of their own.
  await setImmediate();
}

async function mixFor(seconds) {
  const end = performance.now() + 1000 * seconds;
  const client = async (entry) => {
    while (performance.now() < end) await run(entry, Math.floor(Math.random() * batches.length));
  };
  await Promise.all(frontends.map(client));
}

async function measure() {
  gc();
  await setTimeout(50);
  return { ...memory(), ...process.memoryUsage(), programs: stats().programsCompiled };
}

const start = performance.now();
for (const entry of frontends) {
  for (let i = 0; i < WARM_RUNS * batches.length; i++) {
    await run(entry, i % batches.length);
    finishBackground();
  }
}
await mixFor(Math.min(10, options.seconds / PERIODS));
console.log(`${device().description}: warm after ${((performance.now() - start) / 1000).toFixed(1)} s`);

const delay = monitorEventLoopDelay({ resolution: 1 });
const samples = [await measure()];
for (let period = 0; period < PERIODS; period++) {
  delay.enable();
  await mixFor(options.seconds / PERIODS);
  delay.disable();
  samples.push(await measure());
}

const KINDS = { used: 'tensors', reserved: 'reserved on the device', heapUsed: 'heap', rss: 'resident' };
for (const [key, name] of Object.entries(KINDS)) {
  console.log(`${name}, MiB: ${samples.map((sample) => (sample[key] / MIB).toFixed(1)).join(' ')}`);
}
console.log(`runs: ${frontends.map(({ frontend, runs }) => `${runs} on ${frontend}`).join(', ')}`);
const growth = (key) => samples.at(-1)[key] - samples[0][key];
judge('programs compiled once warm', growth('programs'), 0);
judge('growth of tensors', growth('used') / MIB, 0, ' MiB');
judge('growth of device memory', growth('reserved') / MIB, 32, ' MiB');
judge('growth of the heap', growth('heapUsed') / MIB, 8, ' MiB');
judge('growth of resident memory', growth('rss') / MIB, 64, ' MiB');
// The reference device computes on this very thread.
if (!ON_REFERENCE) judge("the event loop's delay at the 99th percentile", delay.percentile(99) / 1e6, 10, ' ms');
