import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Unavailable } from '../command.js';
import { fromHub } from './download.js';

const BYTES = Buffer.from('the weights');
const sha256 = createHash('sha256').update(BYTES).digest('hex');
const PIN = { repository: 'a/b', revision: 'c', file: 'd.bin', bytes: BYTES.length, sha256 };

async function mirror(respond) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    respond(response);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const folder = mkdtempSync(join(tmpdir(), 'sinter-download-'));
  vi.stubEnv('HF_ENDPOINT', `http://127.0.0.1:${server.address().port}/`);
  const progress = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => {
    progress.mockRestore();
    vi.unstubAllEnvs();
    server.close();
    rmSync(folder, { recursive: true });
  });
  return { folder, requests, progress };
}

test('a file is fetched once, and again if the cached copy is damaged', async () => {
  const { folder, requests, progress } = await mirror((response) => response.end(BYTES));
  expect([await fromHub(PIN, folder), await fromHub(PIN, folder)]).toEqual([BYTES, BYTES]);
  expect(requests).toEqual(['/a/b/resolve/c/d.bin']);
  expect(progress.mock.lastCall[0]).toContain('100%');
  writeFileSync(join(folder, readdirSync(folder)[0]), 'the wei');
  expect(await fromHub(PIN, folder)).toEqual(BYTES);
  expect(requests).toHaveLength(2);
});

const cutOff = (response) => response.writeHead(200, { 'content-length': 11 }).write('the', () => response.destroy());

test.each([
  ['other bytes', (response) => response.end('the wrights'), 'not the pinned', false],
  ['a refusal', (response) => response.writeHead(404).end(), 'the server answered 404', true],
  ['a broken connection', cutOff, 'Cannot download', true],
])('%s leaves nothing in the cache', async (_, respond, message, skips) => {
  const { folder } = await mirror(respond);
  const error = await fromHub(PIN, folder).catch((thrown) => thrown);
  expect(error.message).toContain(message);
  expect(error instanceof Unavailable).toBe(skips);
  expect(readdirSync(folder)).toEqual([]);
});
