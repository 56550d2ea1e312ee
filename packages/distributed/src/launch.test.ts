import { spawn } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { launch } from './launch.js';

let folder;
let complaints;

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'sinter-launch-'));
  complaints = vi.spyOn(process.stderr, 'write').mockReturnValue(true).mock.calls;
});

afterEach(() => {
  vi.restoreAllMocks();
  rmSync(folder, { recursive: true });
});

/** Each rank is a shell script, in which $0 is a folder of the test's. */
const shell = (script, options) => launch({ command: 'sh', args: ['-c', script, folder], ranks: 2, ...options });
const written = (name) => readFileSync(join(folder, name), 'utf8').trim();

const WAIT_FOR_SIGNAL = (signal) =>
  `trap 'echo ${signal} > "$0/heard$RANK"; exit' ${signal}; touch "$0/ready$RANK"; while :; do sleep 0.05; done`;

it("gives each rank torchrun's variables", async () => {
  const script =
    'echo $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR $MASTER_PORT $TORCHELASTIC_RUN_ID > "$0/$RANK"';
  expect(await shell(script, { env: { ...process.env, TORCHELASTIC_RUN_ID: 'outer' } })).toBe(0);
  expect(written('0')).toMatch(/^0 2 2 127.0.0.1 \d+$/);
  expect(written('1')).toBe(`1${written('0').slice(1)}`);
  await shell(script, { machines: 3, machineRank: 2, address: 'first.example', port: 1234 });
  expect(written('5')).toBe('1 6 2 first.example 1234');
});

it('stops the others when one rank fails, and gives its code', async () => {
  const failing = 'until [ -e "$0/ready0" ]; do sleep 0.05; done; exit 3';
  expect(await shell(`exec 2>/dev/null; if [ $RANK = 1 ]; then ${failing}; fi; ${WAIT_FOR_SIGNAL('TERM')}`)).toBe(3);
  expect(written('heard0')).toBe('TERM');
  expect(complaints).toEqual([['sinter launch: rank 1 exited with code 3; stopping the others\n']]);
});

it('passes a signal on, and then leaves the handlers as they were', async () => {
  const before = process.listeners('SIGHUP');
  const ending = shell(`exec 2>/dev/null; ${WAIT_FOR_SIGNAL('HUP')}`);
  await vi.waitUntil(() => [0, 1].every((rank) => existsSync(join(folder, `ready${rank}`))), { timeout: 100_000 });
  for (const handler of process.listeners('SIGHUP')) if (!before.includes(handler)) handler('SIGHUP');
  expect(await ending).toBe(129);
  expect([written('heard0'), written('heard1')]).toEqual(['HUP', 'HUP']);
  expect(process.listeners('SIGHUP')).toEqual(before);
});

it('reports a rank that was killed, or could not be started', async () => {
  expect(await shell('kill -9 $$', { ranks: 1 })).toBe(137);
  expect(await launch({ command: join(folder, 'missing'), ranks: 2 })).toBe(127);
  expect(complaints.join('')).toMatch(/rank 0 was ended by SIGKILL\n.*rank 0 could not be started \(.*ENOENT\)/);
});

it.each([
  [{ ranks: 0 }, 'ranks must be a whole number, from 1 to 1024, not 0'],
  [{ machines: 2, machineRank: 1 }, 'the address and the port of machine 0'],
  [{ machineRank: 1 }, 'machineRank must be a whole number, from 0 to 0, not 1'],
])('rejects the options %o', (options, message) => expect(shell('true', options)).rejects.toThrow(message));

it('stops the ranks when it is killed', async () => {
  const options = { command: 'sh', args: ['-c', WAIT_FOR_SIGNAL('TERM'), folder], ranks: 2 };
  const script = `import { launch } from '@sinter/distributed'; await launch(${JSON.stringify(options)});`;
  const launcher = spawn(process.execPath, ['--input-type=module', '--eval', script], { stdio: 'ignore' });
  const haveAll = (name) => () => [0, 1].every((rank) => existsSync(join(folder, name + rank)));
  await vi.waitUntil(haveAll('ready'), { timeout: 50_000 }).finally(() => launcher.kill('SIGKILL'));
  await vi.waitUntil(haveAll('heard'), { timeout: 50_000 });
});
