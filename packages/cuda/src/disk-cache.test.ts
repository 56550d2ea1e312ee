import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { DiskCache } from './disk-cache.js';
import { emptyFolder } from './testing/devices.js';

test('any text is a key, and the cache stays bounded', () => {
  const folder = emptyFolder();
  writeFileSync(join(folder, 'notes.txt'), 'not an entry');
  const cache = new DiskCache(folder, 8);
  cache.write('../../escape', Buffer.from('kept'));
  expect(new DiskCache(folder).read('../../escape').toString()).toBe('kept');
  expect(cache.read('another')).toBeUndefined();
  for (let i = 0; i < 30; i++) cache.write(`key ${i}`, Buffer.from('x'));
  expect(readdirSync(folder)).toHaveLength(9);
  expect(readdirSync(folder)).toContain('notes.txt');
});

test('a folder that cannot be written gives one warning', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const file = join(emptyFolder(), 'file');
  writeFileSync(file, '');
  const cache = new DiskCache(join(file, 'cache'));
  for (const key of ['a', 'b']) cache.write(key, Buffer.from('x'));
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringMatching(/SINTER_CACHE_DIR/), { code: 'SINTER_NO_CACHE' });
  warn.mockRestore();
});
