// Keeps worker threads computing on all three faces, and terminates and respawns each in mid-run.
//
//   node --expose-gc conformance/robustness/workers.mjs [--workers 8] [--respawns 50] [--exit STATUS]
//
// With --exit it calls process.exit(STATUS) while this thread and all the workers are busy.

import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { memory, trim } from '@sinter/tensor';
import { checkAgreement, FACES, openClassifier } from './classifiers.mjs';
import { judge, MIB, optionsFrom } from './options.mjs';

const BATCH = 4;
const PATIENCE_MS = 60_000;

const openJob = async (face) => (await openClassifier(face))(BATCH);

/** Resolves after one right result, with more runs under way that never stop coming. */
async function keepBusy(face, job, expected) {
  const run = async () => checkAgreement(face, await job(), expected);
  const repeat = () => run().then(() => setImmediate(repeat));
  await run();
  for (let i = 0; i < 3; i++) repeat();
}

function withinPatience(what, promise) {
  const timer = globalThis.setTimeout(() => {
    console.log(`FAIL ${what} hangs`);
    // A thread that hangs would hold up an ordinary exit.
    process.kill(process.pid, 'SIGKILL');
  }, PATIENCE_MS);
  return promise.finally(() => clearTimeout(timer));
}

async function busyWorker(face, expected) {
  const worker = new Worker(import.meta.filename, { workerData: { face, expected } });
  await withinPatience(`starting a worker on ${face}`, once(worker, 'message'));
  return worker;
}

/** The addon's pool starts its few threads as it needs them, and keeps them. */
function isPooled(thread) {
  try {
    return readFileSync(`/proc/self/task/${thread}/comm`, 'utf8').startsWith('sinter-');
  } catch {
    return false;
  }
}

async function measure() {
  gc();
  await setTimeout(200);
  const threads = readdirSync('/proc/self/task').filter((id) => !isPooled(id)).length;
  const files = readdirSync('/proc/self/fd').length;
  trim();
  return { reserved: memory().reserved, rss: process.memoryUsage.rss(), threads, files };
}

async function main({ workers, respawns, exit }) {
  const job = await openJob('tensor');
  const expected = await job();
  const inEachSlot = (work) => Promise.all(Array.from({ length: workers }, (_, slot) => work(slot)));
  if (exit >= 0) {
    const jobs = await Promise.all(FACES.map(openJob));
    await inEachSlot((slot) => busyWorker(FACES[slot % FACES.length], expected));
    await Promise.all(FACES.map((face, i) => keepBusy(face, jobs[i], expected)));
    await setTimeout(50 * Math.random());
    process.exit(exit);
  }

  const churn = (times) =>
    inEachSlot(async (slot) => {
      for (let life = 0; life < times; life++) {
        const face = FACES[(slot + life) % FACES.length];
        const worker = await busyWorker(face, expected);
        // Long enough, now and then, to be caught while capturing or tuning.
        await setTimeout(400 * Math.random() ** 2);
        await withinPatience(`terminating a worker on ${face}`, worker.terminate());
      }
    });
  // The first lives load the libraries' kernels and grow the allocator's arenas, which stay.
  const early = Math.min(respawns - 1, FACES.length);
  await churn(early);
  const before = await measure();
  await churn(respawns - early);
  const after = await measure();
  checkAgreement('the main thread', await job(), expected);

  const lives = workers * (respawns - early);
  console.log(`${workers} workers were each started and terminated ${respawns} times`);
  judge('growth of device memory', (after.reserved - before.reserved) / MIB, 0, ' MiB');
  judge('more threads', after.threads - before.threads, 0);
  judge('more open files', after.files - before.files, 0);
  judge(`growth of resident memory over ${lives} lives`, (after.rss - before.rss) / MIB, 256, ' MiB');
}

if (isMainThread) await main(optionsFrom({ workers: 8, respawns: 50, exit: -1 }));
else {
  await keepBusy(workerData.face, await openJob(workerData.face), workerData.expected);
  parentPort.postMessage('busy');
}
