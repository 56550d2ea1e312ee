import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { complete } from '@sinter/core';
import { cachesIn } from '@sinter/cuda';
import { expect, test } from 'vitest';
import { emptyFolder, sinter } from './testing/command.js';

test('help lists the commands, and each has its own', async () => {
  const { status, stdout } = await sinter(['--help']);
  expect(status).toBe(0);
  const commands = [...stdout.matchAll(/^ {2}(\w+) \[options\]/gm)].map(([, name]) => name);
  expect(commands).toEqual(['doctor', 'setup', 'bench', 'explain', 'cache', 'launch']);
  for (const name of commands) expect((await sinter([name, '--help'])).stdout).toMatch(/^Usage: sinter .*--json/s);
});

test.each([
  [[], /Usage/],
  [['docter'], /Did you mean doctor/],
  [['bench', 'a.onnx', '--shape', 'x=1,-3'], /whole number, 0 or more/],
  [['bench', 'a.onnx', '--batch', '8..2'], /MIN\.\.MAX/],
  [['bench', 'a.onnx', '--precision', 'half'], /one of tf32, fp32/],
])('%j is a mistake', async (args, message) => {
  expect(await sinter(args)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(message) });
});

test('under --json a failure is JSON too', async () => {
  expect(await sinter(['bench', '--json'])).toMatchObject({ status: 2, json: { ok: false, error: { code: 'USAGE' } } });
  expect(await sinter(['explain', 'absent.onnx', '--json'])).toMatchObject({
    status: 1,
    json: { error: { code: 'BAD_MODEL', message: 'absent.onnx does not exist' } },
  });
});

test("clearing the cache removes its entries, and nothing of the user's", async () => {
  const variables = { SINTER_CACHE_DIR: emptyFolder() };
  const { kernels } = cachesIn(variables.SINTER_CACHE_DIR);
  for (const key of ['a', 'b']) complete(kernels.write(key, new Uint8Array(100)));
  const notes = join(variables.SINTER_CACHE_DIR, 'kernels/notes.txt');
  writeFileSync(notes, 'mine');
  expect((await sinter(['cache', '--json'], variables)).json.parts).toEqual([
    { name: 'kernels', entries: 2, bytes: 264 },
    { name: 'tuning', entries: 0, bytes: 0 },
    { name: 'checks', entries: 0, bytes: 0 },
  ]);
  expect(kernels.read('a')).toBeDefined();
  expect((await sinter(['cache', '--clear'], variables)).stdout).toMatch(/^Removed.*kernels +2 entries/s);
  expect([kernels.entries(), existsSync(notes)]).toEqual([[], true]);
});

test("launch hands a script its own options, and gives a failed rank's status", async () => {
  const script = join(emptyFolder(), 'my script.mjs');
  writeFileSync(
    script,
    `console.log(process.env.RANK, process.env.WORLD_SIZE, process.argv.slice(2).join('|'));
     process.exitCode = Number(process.env.STATUS ?? 0);`,
  );
  const { status, stdout } = await sinter(['launch', '--ranks', '2', script, '--help', 'a b']);
  expect([status, stdout.trim().split('\n').sort()]).toEqual([0, ['0 2 --help|a b', '1 2 --help|a b']]);
  expect((await sinter(['launch', '--ranks', '1', script], { STATUS: '7' })).status).toBe(7);
});
