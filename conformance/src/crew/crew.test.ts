import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test } from 'vitest';
import { Crew } from './crew.js';
import { inTurn, takingTurns } from './gpu-turns.js';

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-crew-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

// The case "crash" dies in its turn on the GPU. Every other case needs a turn to be measured.
const FAKE = `
const { rmSync, symlinkSync } = require('node:fs');
const stages = {};
process.on('message', ({ stage, name, lock }) => {
  (stages[name] ??= []).push(stage);
  if (stage === 'measure' || (name === 'crash' && stage === 'tune')) symlinkSync(String(process.pid), lock);
  if (name === 'crash' && stage === 'tune') process.exit(7);
  if (stage === 'measure') rmSync(lock);
  const ends = stage === 'measure' || name === 'broken';
  process.send({ outcome: ends ? { name, reason: stages[name].join() } : undefined });
});`;

test('a case goes through its stages in one process, and a crash costs no other process its turn', async () => {
  const script = join(scratch(), 'worker.cjs');
  writeFileSync(script, FAKE);
  const rows = ['crash', 'right', 'broken', 'unready'].map((name) => ({ name, precision: 'fp32' }));
  const crew = new Crew(4, {}, pathToFileURL(script));
  onTestFinished(() => crew.close());
  await crew.load(rows, async ({ name }) => name !== 'unready');
  await crew.tune();
  const reasons = [];
  for (const { name } of rows) reasons.push((await crew.measure(name))?.reason);
  expect(reasons).toEqual(['its process ended with status 7', 'load,tune,measure', 'load', undefined]);
});

test('a turn waits for the one before it, and ends even if its work throws', () => {
  const lock = join(scratch(), 'lock');
  const state = new Int32Array(new SharedArrayBuffer(4));
  const holder = `
    const { lock, state } = require('node:worker_threads').workerData;
    require('node:fs').symlinkSync('1', lock);
    Atomics.store(state, 0, 1);
    Atomics.notify(state, 0);
    Atomics.wait(state, 0, 1, 100);
    Atomics.store(state, 0, 2);
    require('node:fs').rmSync(lock);`;
  new Worker(holder, { eval: true, workerData: { lock, state } });
  Atomics.wait(state, 0, 0, 60_000);
  expect(inTurn(lock, () => Atomics.load(state, 0))).toBe(2);
  expect(() => inTurn(lock, () => JSON.parse(''))).toThrow(SyntaxError);
  expect(inTurn(lock, () => 'free')).toBe('free');
});

test("a launch's turn lasts until the GPU has finished it, and only while turns are taken", async () => {
  const calls = [];
  const addon = { run: () => calls.push('run'), timeReplay: () => 5 };
  const device = { kind: 'cuda', context: { gpu: { addon } }, synchronize: () => calls.push('wait') };
  await takingTurns(device, join(scratch(), 'lock'), async () => {
    addon.run();
    calls.push(addon.timeReplay());
  });
  addon.run();
  expect(calls).toEqual(['run', 'wait', 'wait', 5, 'run']);
});
