// Calls every function of both addons with seeded bad arguments: junk, and real calls with one part replaced by junk.
// Each must return or throw. A crash or a hang of this process is the failure.
//
//   node conformance/robustness/bad-arguments.mjs [--seed 0] [--tries 200] [--only PATTERN]

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { inspect, types } from 'node:util';
import { finishBackground } from '@sinter/core';
import { loadAddon } from '@sinter/native';
import { Random } from '../dist/models/random.js';
import { openClassifier } from './classifiers.mjs';
import { judge, MIB, optionsFrom } from './options.mjs';

const { seed, tries, only } = optionsFrom({ seed: 0, tries: 200, only: '' });
const random = new Random(seed + 1);
const below = (count) => Math.floor(random.between(0, count));
const pick = (items) => items[below(items.length)];

// Some of the junk is taken for the name of a file to write.
const folder = mkdtempSync(join(tmpdir(), 'sinter-bad-arguments-'));
process.chdir(folder);
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));

function detached() {
  const array = new Uint8Array(64);
  structuredClone(array.buffer, { transfer: [array.buffer] });
  return array;
}

const NUMBERS = [0, 1, -1, 2, 3, 0.5, 255, 65536, 2 ** 31, -(2 ** 31), 2 ** 32, 2 ** 40, 2 ** 53, 1e300, NaN, Infinity];
const TEXTS = ['', 'junk', '\0', '%n%s', 'é'.repeat(5000), 'float32', 'int8', 'conv'];
const throwing = new Proxy({}, { get: () => JSON.parse('') });
const ARRAYS = [new Uint8Array(), new Uint8Array(64).fill(127), new Float64Array(3).fill(NaN), detached()];
const OTHERS = [undefined, null, true, 1n, Symbol(), () => {}, {}, [], [[]], [-1], new Array(2 ** 32 - 1), throwing];
const handles = [];
const junk = () => pick(pick([NUMBERS, NUMBERS, TEXTS, ARRAYS, OTHERS, handles.length > 0 ? handles : OTHERS]));

const isData = (value) => Array.isArray(value) || value?.constructor === Object;
const isHandle = (value) => types.isExternal(value);

/** A copy of `value` with one part wrong. */
function spoiled(value, depth = 0) {
  // How many threads to start is the user's to say, in ONNX Runtime's own binding too.
  const keys = isData(value) ? Object.keys(value).filter((key) => !key.endsWith('Threads')) : [];
  if (keys.length > 0 && (depth === 0 || below(6) > 0)) {
    const [copy, key] = [Array.isArray(value) ? [...value] : { ...value }, pick(keys)];
    if (Array.isArray(copy) && below(6) === 0) copy.splice(Number(key), ...pick([[1], [0, value[key]]]));
    else copy[key] = spoiled(value[key], depth + 1);
    return copy;
  }
  if (typeof value === 'number' && below(3) > 0) return pick([value + 1, value - 1, -value, ...NUMBERS]);
  return ArrayBuffer.isView(value) && value.length > 0 && below(2) ? value.slice(0, below(value.length)) : junk();
}

const counts = new Map();
/** An addon may borrow what it is given. */
const kept = [];

function attempt(name, call, given) {
  if (!new RegExp(only).test(name)) return;
  if (process.env.VERBOSE) console.error(name, inspect(given, { depth: 5, breakLength: Infinity, compact: true }));
  kept.push(given);
  const count = counts.get(name) ?? { calls: 0, refused: 0 };
  counts.set(name, count);
  count.calls++;
  try {
    const result = call(...given);
    if (result instanceof Promise) result.catch(() => {});
  } catch (error) {
    if (!(error instanceof Error)) throw new Error(`${name} threw something that is not an error`);
    count.refused++;
  }
}

const junkList = () => Array.from({ length: below(6) }, junk);
const spoiledList = (given) => (given.length > 0 ? spoiled(given) : junkList());

const STARTS_JOB = /^(openLibrary|startDriver|openContext|compile|loadKernel|plan|buildChoice|capture)/;

/** Records the calls of a real model, then spoils them. Those that can fault the GPU for good go last. */
async function spoilCudaAddon() {
  const addon = loadAddon('sinter_cuda');
  const plain = { ...addon };
  const recorded = new Map(Object.keys(plain).map((name) => [name, []]));
  for (const [name, call] of Object.entries(plain)) {
    addon[name] = (...given) => {
      const result = call(...given);
      if (recorded.get(name).length < 20) recorded.get(name).push(given);
      // A few of each function's, so that jobs do not crowd out the other kinds.
      const handle = isHandle(result) ? result : result?.handle;
      if (isHandle(handle) && recorded.get(name).length < (name === 'takeResult' ? 20 : 5)) handles.push(handle);
      return result;
    };
  }
  const job = (await openClassifier('tensor'))(2);
  for (let run = 0; run < 20; run++) await job();
  finishBackground();
  Object.assign(addon, plain);
  const lateness = (name) => ['free', 'releaseReplay', 'replay', 'timeReplay', 'run'].indexOf(name);
  /** A job meets its arguments on another thread, so each is seen to its end. */
  const finishing =
    (name) =>
    (...given) => {
      const result = plain[name](...given);
      if (!STARTS_JOB.test(name)) return result;
      while (!plain.isJobDone(result)) plain.waitForJob(result);
      return plain.takeResult(result);
    };
  return () => {
    for (const [name, calls] of [...recorded].sort(([a], [b]) => lateness(a) - lateness(b))) {
      for (let i = 0; i < (name === 'compile' ? tries / 20 : tries); i++) {
        attempt(name, finishing(name), calls.length > 0 && i % 4 > 0 ? spoiledList(pick(calls)) : junkList());
      }
    }
  };
}

/** Its calls answer one another, so spoiled ones are slipped in ahead of the real ones, as sessions load and run. */
async function spoilOrtAddon() {
  await import('onnxruntime-node');
  const addon = loadAddon('sinter_ort');
  const plain = { ...addon };
  let share = 0;
  const meddling =
    (name, call) =>
    (...given) => {
      if (below(100) < share) attempt(name, call, below(4) > 0 ? spoiledList(given) : junkList());
      return call(...given);
    };
  for (let i = 0; i < tries; i++) attempt('Session', (...given) => new plain.Session(...given), junkList());
  for (const name of ['answer', 'refuse']) addon[name] = meddling(name, plain[name]);
  const construct = (_, [id]) => {
    const session = new plain.Session(id);
    const names = Object.getOwnPropertyNames(plain.Session.prototype).filter((name) => name !== 'constructor');
    for (const name of share > 0 ? names : []) {
      const other = new plain.Session(0);
      attempt(name, (...given) => plain.Session.prototype[name].apply(pick([other, other, junk()]), given), junkList());
    }
    return Object.fromEntries(names.map((name) => [name, meddling(name, session[name].bind(session))]));
  };
  addon.Session = new Proxy(plain.Session, { construct });
  const briefly = (promise) => Promise.race([promise.catch(() => {}), setTimeout(1000)]);
  const expectWorking = async () => (await openClassifier('onnxruntime'))(2)();
  await expectWorking();
  for (let round = 0; round < tries / 10; round++) {
    share = 40;
    const jobFor = await briefly(openClassifier('onnxruntime'));
    share = 70;
    // Each new batch size goes through ONNX Runtime.
    for (let batch = 1; jobFor && batch <= 4; batch++) await briefly(jobFor(batch)());
  }
  share = 0;
  await expectWorking();
  for (const name of ['open', 'answer', 'refuse', 'close'])
    for (let i = 0; i < tries; i++) attempt(name, plain[name], junkList());
}

const spoilRecorded = await spoilCudaAddon();
await spoilOrtAddon();
const before = process.resourceUsage().maxRSS;
spoilRecorded();
console.log(Array.from(counts, ([name, { calls, refused }]) => `${name} ${refused}/${calls}`).join(', '), 'refused');
judge('growth of the peak of resident memory', ((process.resourceUsage().maxRSS - before) * 1024) / MIB, 1024, ' MiB');
process.exit();
