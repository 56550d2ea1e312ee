import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, it, onTestFinished, vi } from 'vitest';
// A worker thread cannot load TypeScript.
import { Link } from '../dist/link.js';
import { freePort } from './testing/jobs.js';

/** Ranks in one process, of which only one may block at a time. */
async function ranksOf(size) {
  const place = { size, address: '127.0.0.1', port: await freePort(), timeoutMs: 100_000, job: 'test' };
  const open = (rank, changes) => {
    const link = new Link({ ...place, rank, ...changes });
    onTestFinished(() => link.close());
    return link;
  };
  return { place, open };
}

const untilFailed = (link) => vi.waitUntil(() => link.failed, { timeout: 100_000 });

async function reasonOf(link) {
  expect(await link.join('init', [])).toBeUndefined();
  return link.reason;
}

it('turns away strangers, joins the ranks, and tells all of one whose watchdog has given up', async () => {
  const { place, open } = await ranksOf(3);
  const first = open(0);
  const joining = [first.join('init', [Uint8Array.of(7), new Uint8Array(300_000).fill(8)])];
  expect(await reasonOf(open(1, { job: 'other' }))).toMatch(/belongs to another job/);
  expect(await reasonOf(open(1, { size: 2 }))).toBe('rank 1 counts 2 ranks, but rank 0 counts 3');
  expect(await reasonOf(open(0, { timeoutMs: 1 }))).toMatch(/cannot listen at 127.0.0.1:\d+ \(EADDRINUSE\)/);
  const browser = connect(place.port, place.address).on('error', () => {});
  browser.resume().write('GET / HTTP/1.1\r\n\r\n');
  await new Promise((resolve) => browser.on('close', resolve));

  const others = [open(1), open(2)];
  joining.push(others[0].join('init', []), others[1].join('init', [Uint8Array.of(9)]));
  for (const parts of await Promise.all(joining)) {
    expect(parts.map((part) => [part.length, part[0], part.at(-1)])).toEqual([
      [300_001, 7, 8],
      [0, undefined, undefined],
      [1, 9, 9],
    ]);
  }
  Atomics.store(others[1].alarm, 0, 1);
  expect(first.exchange('barrier')).toBeUndefined();
  await untilFailed(others[0]);
  expect([first.reason, others[0].reason]).toEqual(new Array(2).fill('rank 2 was lost: its connection has closed'));
});

it('raises the alarm when calls that nobody waited for differ', async () => {
  const { open } = await ranksOf(2);
  const links = [open(0), open(1)];
  await Promise.all(links.map((link) => link.join('init', [])));
  for (const [rank, link] of links.entries()) link.announce(['sum', 'gather'][rank]);
  await untilFailed(links[1]);
  expect(links[1].reason).toBe('the ranks disagree: rank 0 is at sum, rank 1 at gather');
});

it('names the ranks that are late', async () => {
  const { open } = await ranksOf(3);
  expect(await reasonOf(open(0, { timeoutMs: 1000 }))).toBe('ranks 1, 2 did not reach init within 1000 ms');
});

it('gives up on a rank 0 that does not listen, or does not answer', async () => {
  const { place, open } = await ranksOf(2);
  expect(await reasonOf(open(1, { timeoutMs: 200 }))).toMatch(/^rank 0 could not be reached at .* within 200 ms/);
  const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(place.port, place.address);
  onTestFinished(() => void silent.close());
  await once(silent, 'listening');
  expect(await reasonOf(open(1, { timeoutMs: 1000 }))).toMatch(/^rank 0 at .* did not answer within 1000 ms/);
});
