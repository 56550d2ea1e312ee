import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { timingOf } from '../timing.js';
import { Peers } from './peers.js';
import { savedPeers } from './saved-peers.js';

// Its time is the number of ways that the case was prepared for, plus the times that it has given so far.
const FAKE = `
const prepared = new Map();
let given = 0;
console.log('{"description":"a fake"}');
require('node:readline').createInterface(process.stdin).on('line', (line) => {
  const { case: name, prepare, way } = JSON.parse(line);
  if (way === 'graph') process.exit(1);
  if (prepare) prepared.set(name, prepare.length);
  const error = name === 'huge' ? 'no room' : undefined;
  console.log(JSON.stringify(prepare ? { error } : { times: [prepared.get(name) + given++] }));
});`;

test('a case is timed once, by the process that prepared it, and a failure or a crash is reported', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-peers-'));
  writeFileSync(join(folder, 'peers.cjs'), FAKE);
  const peers = new Peers(3, process.execPath, join(folder, 'peers.cjs'));
  onTestFinished(() => {
    peers.close();
    rmSync(folder, { recursive: true });
  });
  const wanted = [
    { case: 'a', way: 'compiled_graph', also: ['graph'] },
    { case: 'b', way: 'eager' },
    { case: 'a', way: 'eager' },
    { case: 'huge', way: 'eager' },
  ];
  expect(await peers.prepare(wanted)).toEqual({ description: 'a fake' });
  expect((await peers.time('a', 'eager')).time.median).toBe(3);
  expect((await peers.time('a', 'eager')).time.median).toBe(3);
  expect(await peers.time('huge', 'eager')).toEqual({ missing: 'no room' });
  expect((await peers.time('a', 'graph')).missing).toContain('stopped');
  expect((await peers.time('a', 'compiled_graph')).missing).toContain('stopped');
  expect((await peers.time('b', 'eager')).time.median).toBe(1);
});

test('no Python is a reason, not a failure', async () => {
  const { error } = await new Peers(1, 'no-such-python').prepare([{ case: 'a', way: 'compiled_graph' }]);
  expect(error).toContain('no-such-python');
});

test('saved times serve only the same case and way on the same card, and say that they are saved', async () => {
  const peers = [{ name: 'PyTorch eager', time: timingOf([2]) }];
  const report = { date: 'noon', machine: { device: 'H200 (CUDA 13)' }, cases: [{ peerCase: 'a', peers }] };
  const saved = savedPeers(report, 'H200 (CUDA 12)');
  expect((await saved.prepare([])).description).toContain('another run at noon');
  expect((await saved.time('a', 'eager')).time.median).toBe(2);
  expect(await saved.time('a', 'graph')).toEqual({ missing: 'it was not saved' });
  expect(await saved.time('b', 'eager')).toEqual({ missing: 'it was not saved' });
  expect(() => savedPeers(report, 'H100 (CUDA 13)')).toThrow('from H200, but this is H100');
});
