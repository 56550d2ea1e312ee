import { execFile } from 'node:child_process';
import { chmodSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { complete } from '@sinter/core';
import { expect, onTestFinished, test, vi } from 'vitest';
import { emptyFolder } from '../testing/devices.js';
import { DiskCache } from './disk-cache.js';

test('any text is a key, and the cache stays bounded', () => {
  const folder = emptyFolder();
  writeFileSync(join(folder, 'notes.txt'), 'not an entry');
  const cache = new DiskCache(folder, 8);
  complete(cache.write('../../escape', Buffer.from('kept')));
  expect(complete(new DiskCache(folder).read('../../escape')).toString()).toBe('kept');
  expect(complete(cache.read('another'))).toBeUndefined();
  for (let i = 0; i < 30; i++) complete(cache.write(`key ${i}`, Buffer.from('x')));
  expect(readdirSync(folder)).toHaveLength(9);
  expect(readdirSync(folder)).toContain('notes.txt');
});

test('a folder that cannot be written gives one warning', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const file = join(emptyFolder(), 'file');
  writeFileSync(file, '');
  const cache = new DiskCache(join(file, 'cache'));
  for (const key of ['a', 'b']) complete(cache.write(key, Buffer.from('x')));
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringMatching(/SINTER_CACHE_DIR/), { code: 'SINTER_NO_CACHE' });
  warn.mockRestore();
});

test('a file that is cut short, changed or in the place of another counts as missing', () => {
  const cache = new DiskCache(emptyFolder());
  complete(cache.write('other', Buffer.from('theirs')));
  const [other] = cache.entries();
  const flipped = (data) => data.map((byte, i) => byte ^ (i === data.length - 1));
  for (const damage of [() => '', (data) => data.subarray(0, -1), flipped, () => readFileSync(other.path)]) {
    complete(cache.write('key', Buffer.from('mine')));
    expect(complete(cache.read('key')).toString()).toBe('mine');
    const { path } = cache.entries().find((entry) => entry.path !== other.path);
    writeFileSync(path, damage(readFileSync(path)));
    expect(complete(cache.read('key'))).toBeUndefined();
  }
});

/** Runs `body` on the built cache in a process of its own, after the shell's `limits`. */
function inProcess(folder, body, limits = '') {
  const built = new URL('../../dist/caches/disk-cache.js', import.meta.url);
  const core = new URL('../../../core/dist/bundle.js', import.meta.url);
  const script = `import { complete } from '${core}'; import { DiskCache } from '${built}'; const cache = new DiskCache(process.argv[1]); ${body}`;
  const node = [process.execPath, '--input-type=module', '-e', script, folder];
  return promisify(execFile)('sh', ['-c', `${limits} exec "$@"`, 'sh', ...node]);
}

test.each([
  ['is full', /EFBIG/, 0o755, 'ulimit -f 1;'],
  ['is read-only', /EACCES/, 0o555, ''],
])('a cache that %s is still read, warns once and leaves no draft', async (_, cause, mode, limits) => {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-test-'));
  onTestFinished(() => {
    chmodSync(folder, 0o755);
    rmSync(folder, { recursive: true });
  });
  complete(new DiskCache(folder).write('old', Buffer.from('kept')));
  chmodSync(folder, mode);
  // Permissions do not bind root.
  const body = `
    if (${mode === 0o555} && process.getuid() === 0) process.setuid(65534);
    for (const key of ['old', 'new']) complete(cache.write(key, Buffer.alloc(9999)));
    console.log(complete(cache.read('old')).toString());`;
  const { stdout, stderr } = await inProcess(folder, body, limits);
  expect(stdout).toBe('kept\n');
  expect(stderr.match(/SINTER_NO_CACHE.*/g)).toEqual([expect.stringMatching(cause)]);
  expect(readdirSync(folder)).toHaveLength(1);
});

test('two processes that write one key always read a whole entry', async () => {
  const folder = emptyFolder();
  const writer = (own, other) => `
    for (let [meetings, end] = [0, Date.now() + 60000]; meetings < 20 && !complete(cache.read('done')); ) {
      if (Date.now() > end) throw new Error('the processes never met');
      complete(cache.write('key', Buffer.alloc(1 << 18, ${own})));
      if (complete(cache.read('key'))[0] === ${other}) meetings++;
    }
    complete(cache.write('done', Buffer.alloc(1)));`;
  const results = await Promise.all([inProcess(folder, writer(1, 2)), inProcess(folder, writer(2, 1))]);
  expect(results.map(({ stderr }) => stderr)).toEqual(['', '']);
  expect(readdirSync(folder)).toHaveLength(2);
});
