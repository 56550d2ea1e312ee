import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { list } from '../testing/values.js';
import { scratchFolder } from './testing/folder.js';

/** The second shard is a link out of the folder, as in Hugging Face's cache. */
async function indexOf(text) {
  const root = scratchFolder();
  const folder = join(root, 'model');
  mkdirSync(folder);
  await sn.saveSafetensors(join(folder, '1.safetensors'), { a: sn.tensor([1]), b: sn.tensor([2]), c: sn.tensor([0]) });
  await sn.saveSafetensors(join(root, 'blob'), { c: sn.tensor([3]) });
  symlinkSync('../blob', join(folder, '2.safetensors'));
  const path = join(folder, 'model.safetensors.index.json');
  writeFileSync(path, typeof text === 'string' ? text : JSON.stringify(text, null, 2));
  return path;
}

const INDEX = {
  metadata: { total_size: 12 },
  weight_map: { a: '1.safetensors', c: '2.safetensors', b: './1.safetensors' },
};

test('each tensor comes from the shard that the index names', async () => {
  const paths = [await indexOf(INDEX), pathToFileURL(await indexOf(`\uFEFF${JSON.stringify(INDEX)}\r\n`))];
  for (const path of paths) {
    const tensors = Object.entries(await sn.loadSafetensors(path));
    expect(Object.fromEntries(tensors.map(([name, x]) => [name, list(x)]))).toEqual({ a: [1], b: [2], c: [3] });
  }
});

test.for([
  [{ weight_map: { c: '../blob' } }, '"../blob", outside its folder'],
  [{ weight_map: { c: '..\\blob' } }, 'outside its folder'],
  [{ weight_map: { c: '3.safetensors' } }, 'no such file'],
  [{ weight_map: { a: '1.safetensors', 'd\x9b': '2.safetensors' } }, 'lacks the tensor "d\\u009b"'],
  [{ weight_map: { a: 1 } }, 'no file for the tensor "a"'],
  [{ architectures: [] }, 'no weight_map'],
  ['{', 'not JSON'],
])('the index %j is rejected', async ([index, message]) => {
  const error = await sn.loadSafetensors(await indexOf(index)).catch((thrown) => thrown);
  expect([error.code, error.message]).toEqual(['INVALID_ARGUMENT', expect.stringContaining(message)]);
});

test("an index's bytes are recognised", async () => {
  await expect(sn.loadSafetensors(readFileSync(await indexOf(INDEX)))).rejects.toThrow('a path that ends in .json');
});
