// Keeps worker threads computing on all three frontends, and terminates and respawns each in mid-run.
//
//   node --expose-gc conformance/robustness/workers.mjs [--workers 8] [--respawns 50] [--exit STATUS]
//
// With --exit it calls process.exit(STATUS) while this thread and all the workers are busy.

import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { memory, trim } from '@sinter/tensor';
import { checkAgreement, FRONTENDS, openClassifier } from './classifiers.mjs';
import { judge, MIB, optionsFrom } from './options.mjs';

const BATCH = 4;
const PATIENCE_MS = 60_000;

const openJob = async (frontend) => (await openClassifier(frontend))(BATCH);

/** Resolves after one right result, with more runs under way that never stop coming. */
async function keepBusy(frontend, job, expected) {
  const run = async () => checkAgreement(frontend, await job(), expected);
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

async function busyWorker(frontend, expected) {
  const worker = new Worker(import.meta.filename, { workerData: { frontend, expected } });
  await withinPatience(`starting a worker on ${frontend}`, once(worker, 'message'));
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
    const jobs = await Promise.all(FRONTENDS.map(openJob));
    await inEachSlot((slot) => busyWorker(FRONTENDS[slot % FRONTENDS.length], expected));
    await Promise.all(FRONTENDS.map((frontend, i) => keepBusy(frontend, jobs[i], expected)));
    await setTimeout(50 * Math.random());
    process.exit(exit);
  }

  const churn = (times) =>
    inEachSlot(async (slot) => {
      for (let life = 0; life < times; life++) {
        const frontend = FRONTENDS[(slot + life) % FRONTENDS.length];
        const worker = await busyWorker(frontend, expected);
        // Long enough, now and then, to be caught while capturing or tuning.
        await setTimeout(400 * Math.random() ** 2);
        await withinPatience(`terminating a worker on ${frontend}`, worker.terminate());
      }
    });
  // The first lives load the libraries' kernels and grow the allocator's arenas, which stay.
  const early = Math.min(respawns - 1, FRONTENDS.length);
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
  await keepBusy(workerData.frontend, await openJob(workerData.frontend), workerData.expected);
  parentPort.postMessage('busy');
}
