import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Peers } from './peers.js';

const STAND_IN = `
const [mode, name] = process.argv.slice(2);
if (mode === 'warm') setTimeout(() => require('node:fs').writeFileSync(__dirname + '/' + name, ''), 300);
else {
  console.log('{"description":"a stand-in"}');
  require('node:readline').createInterface(process.stdin).on('line', (line) => {
    if (JSON.parse(line).case !== 'crash') return console.log('{"milliseconds":1.5}');
    process.exit(1);
  });
}`;

test('warm-ups end before anything is timed, and a crash is reported', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-peers-'));
  writeFileSync(join(folder, 'peers.cjs'), STAND_IN);
  const peers = new Peers(process.execPath, join(folder, 'peers.cjs'));
  onTestFinished(() => {
    peers.close();
    rmSync(folder, { recursive: true });
  });
  const wanted = [
    { case: 'a', way: 'compiled_graph' },
    { case: 'b', way: 'eager' },
  ];
  expect(await peers.prepare(wanted)).toEqual({ description: 'a stand-in' });
  expect(['a', 'b'].map((name) => existsSync(join(folder, name)))).toEqual([true, false]);
  expect(await peers.time(wanted[0])).toEqual({ milliseconds: 1.5 });
  expect((await peers.time({ case: 'crash', way: 'eager' })).missing).toContain('stopped');
  expect((await peers.time(wanted[1])).missing).toContain('stopped');
});

test('no Python is a reason, not a failure', async () => {
  const { error } = await new Peers('no-such-python').prepare([{ case: 'a', way: 'compiled_graph' }]);
  expect(error).toContain('no-such-python');
});
