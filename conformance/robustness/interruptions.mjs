// Releases, trims, ends workers and exits while programs are being compiled and tuned. Each scenario has a process and
// an empty cache of its own, and must end promptly with the right status and right results.
//
//   node conformance/robustness/interruptions.mjs [--only PATTERN] [--seconds 25]

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { checkAgreement, openClassifier } from './classifiers.mjs';
import { optionsFrom } from './options.mjs';

const FRONTENDS = ['onnxruntime', 'tensor'];
/** Enough runs for tuning to start. */
const HOT_RUNS = 18;
/** Milliseconds into the work. The early ones find it compiling and building, and the later ones timing. */
const MOMENTS = { compiling: [0, 30, 150], tuning: [0, 100, 400, 1000] };
const TRIMMING_MS = 3000;
/** From asking a worker or the process to end until it has. */
const MAX_ENDING_MS = 3000;
const STATUS = 7;

const pick = (items) => items[Math.floor(Math.random() * items.length)];

/** Starts on a shape, and gives the run that is compiling or, once the shape is hot, a result. */
async function begin(jobFor, phase, batch) {
  const job = jobFor(batch);
  if (phase === 'compiling') return { job, first: job() };
  const first = await job();
  for (let run = 0; run < HOT_RUNS; run++) checkAgreement('a hot run', await job(), first);
  return { job, first };
}

async function keepRunning(job, expected, milliseconds, between = () => {}) {
  for (const end = performance.now() + milliseconds; performance.now() < end; await setTimeout(2)) {
    checkAgreement('a run beside the tuner', await job(), expected);
    between();
  }
}

const unlessReleased = (error) => {
  if (error.code !== 'DISPOSED') throw error;
};

const SCENARIOS = {
  async release(frontend) {
    const { memory } = await import('@sinter/tensor');
    let [batch, used] = [1];
    for (const [phase, moments] of Object.entries(MOMENTS)) {
      for (const moment of moments) {
        const jobFor = await openClassifier(frontend);
        const { job, first } = await begin(jobFor, phase, batch++);
        const settled = Promise.resolve(first).catch(unlessReleased);
        await (phase === 'tuning' ? keepRunning(job, first, moment) : setTimeout(moment));
        await jobFor.release();
        await settled;
        used ??= memory().used;
        if (memory().used !== used) throw new Error(`${memory().used - used} bytes outlived a release while ${phase}`);
      }
    }
  },

  async trim(frontend) {
    const { trim } = await import('@sinter/tensor');
    const jobFor = await openClassifier(frontend);
    const timer = setInterval(trim, 10);
    const { job, first } = await begin(jobFor, 'tuning', 4);
    clearInterval(timer);
    // Seldom enough for most timings to finish between two trims.
    await keepRunning(job, first, TRIMMING_MS, () => Math.random() < 0.1 && trim());
  },

  async worker(frontend) {
    async function end([phase, moment]) {
      const worker = new Worker(import.meta.filename, { workerData: { frontend, phase } });
      await once(worker, 'message');
      await setTimeout(moment);
      const start = performance.now();
      await worker.terminate();
      const took = performance.now() - start;
      if (took > MAX_ENDING_MS) throw new Error(`a worker took ${Math.round(took)} ms to end while ${phase}`);
    }
    await Promise.all(Object.entries(MOMENTS).flatMap(([phase, all]) => [0, 1].map(() => end([phase, pick(all)]))));
    await begin(await openClassifier(frontend), 'tuning', 4);
  },

  'exit while compiling': (frontend) => exitWhile(frontend, 'compiling'),
  'exit while tuning': (frontend) => exitWhile(frontend, 'tuning'),

  async 'end while tuning'(frontend) {
    await begin(await openClassifier(frontend), 'tuning', 4);
    await setTimeout(pick(MOMENTS.tuning));
    console.log('ending');
  },
};

/** A worker works too, since the tensor API compiles without letting its own thread do anything else. */
async function exitWhile(frontend, phase) {
  const worker = new Worker(import.meta.filename, { workerData: { frontend, phase } });
  const [jobFor] = await Promise.all([openClassifier(frontend), once(worker, 'message')]);
  if (phase === 'tuning' || frontend !== 'tensor') await begin(jobFor, phase, 3);
  await setTimeout(pick(MOMENTS[phase]));
  console.log('ending');
  process.exit(STATUS);
}

async function workInWorker({ frontend, phase }) {
  const jobFor = await openClassifier(frontend);
  if (phase === 'compiling') parentPort.postMessage(phase);
  const { job, first } = await begin(jobFor, 'tuning', 4);
  parentPort.postMessage(phase);
  await keepRunning(job, first, Infinity);
}

async function check([frontend, scenario], seconds) {
  const cache = mkdtempSync(join(tmpdir(), 'sinter-interruptions-'));
  const start = performance.now();
  const child = spawn(process.execPath, [import.meta.filename, '--frontend', frontend, '--scenario', scenario], {
    env: { ...process.env, SINTER_CACHE_DIR: cache },
    timeout: 1000 * seconds,
    killSignal: 'SIGKILL',
  });
  let [complaints, endingAt] = [''];
  child.stderr.on('data', (text) => (complaints += text));
  child.stdout.on('data', () => (endingAt ??= performance.now()));
  const [status, signal] = await once(child, 'close');
  const ending = performance.now() - (endingAt ?? performance.now());
  rmSync(cache, { recursive: true, force: true });
  const warned = /SINTER_(NO_CAPTURE|NO_TUNING|WRONG_ENGINE)/.test(complaints);
  const passed = status === (scenario.startsWith('exit') ? STATUS : 0) && ending <= MAX_ENDING_MS && !warned;
  const times = `${((performance.now() - start) / 1000).toFixed(1)} s${endingAt ? `, ${Math.round(ending)} ms to end` : ''}`;
  console.log(`${passed ? 'ok  ' : 'FAIL'} ${frontend}, ${scenario}: ${signal ?? `status ${status}`} after ${times}`);
  if (passed) return;
  console.log(complaints);
  process.exitCode = 1;
}

async function main({ only, seconds, frontend, scenario }) {
  if (scenario) return SCENARIOS[scenario](frontend);
  const all = Object.keys(SCENARIOS).flatMap((name) => FRONTENDS.map((each) => [each, name]));
  const queue = all.filter((pair) => new RegExp(only).test(pair.join(', ')));
  const checkTheRest = async () => {
    while (queue.length > 0) await check(queue.shift(), seconds);
  };
  await Promise.all(Array.from({ length: Math.ceil(availableParallelism() / 2) }, checkTheRest));
}

await (isMainThread
  ? main(optionsFrom({ only: '', seconds: 25, frontend: '', scenario: '' }))
  : workInWorker(workerData));
