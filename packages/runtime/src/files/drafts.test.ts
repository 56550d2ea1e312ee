import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { clearAbandoned, draftIn } from './drafts.js';

test('a draft is cleared only once its writer is gone', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-drafts-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const ours = () => basename(draftIn(folder));
  const of = (pid) => ours().replace(`-${process.pid}-`, `-${pid}-`);
  const foreign = () => ours().replace(/-\w+/, '-00000000');
  const [now, lastWeek] = [new Date(), new Date(Date.now() - 7 * 86_400_000)];
  const kept = [
    [ours(), now],
    [of(process.ppid), lastWeek],
    [foreign(), now],
    ['.notes.tmp', lastWeek],
  ];
  const cleared = [
    [of(spawnSync('true').pid), now],
    [ours(), lastWeek],
    [foreign(), lastWeek],
  ];
  for (const [name, time] of [...kept, ...cleared]) {
    writeFileSync(join(folder, name), '');
    utimesSync(join(folder, name), time, time);
  }
  await clearAbandoned(folder);
  expect(readdirSync(folder).sort()).toEqual(kept.map(([name]) => name).sort());
});
