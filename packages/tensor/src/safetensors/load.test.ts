import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { list } from '../testing/values.js';
import { scratchFolder } from './testing/folder.js';

function file(header, ...data) {
  const text = Buffer.from(typeof header === 'string' ? header : JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(text.length));
  return Buffer.concat([length, text, ...data.map((array) => Buffer.from(array.buffer))]);
}

const entry = (dtype, shape, begin, end) => ({ dtype, shape, data_offsets: [begin, end] });

const SAMPLE = file(
  {
    __metadata__: { format: 'pt' },
    matrix: entry('F32', [2, 1], 1, 9),
    flag: entry('BOOL', [1], 0, 1),
    count: entry('I64', [], 9, 17),
    'pöids 半': entry('F16', [1], 17, 19),
    empty: entry('F32', [0, 3], 17, 17),
    brain: entry('BF16', [1], 19, 21),
  },
  new Uint8Array([2]),
  new Float32Array([1.5, -2]),
  new BigInt64Array([2n ** 60n + 1n]),
  new Uint16Array([0x3c00, 0xc000]),
);

test('it reads unaligned data from bytes, a path and a URL', async () => {
  const folder = scratchFolder();
  const path = join(folder, 'a.safetensors');
  writeFileSync(path, SAMPLE);
  const shifted = Buffer.concat([Buffer.alloc(3), SAMPLE]).subarray(3);
  for (const source of [shifted, Uint8Array.from(SAMPLE).buffer, path, pathToFileURL(path)]) {
    const tensors = Object.entries(await sn.loadSafetensors(source));
    expect(Object.fromEntries(tensors.map(([name, x]) => [name, [x.dtype, x.shape, list(x)]]))).toEqual({
      matrix: ['float32', [2, 1], [1.5, -2]],
      flag: ['bool', [1], [1]],
      count: ['int64', [], [2n ** 60n + 1n]],
      'pöids 半': ['float16', [1], [1]],
      empty: ['float32', [0, 3], []],
      brain: ['bfloat16', [1], [-2]],
    });
  }
  await expect(sn.loadSafetensors(folder)).rejects.toThrow('it is a folder');
  await expect(sn.loadSafetensors(join(folder, 'none'))).rejects.toThrow('no such file');
});

test('odd names are only names', async () => {
  const [first, second] = [0, 1].map((at) => JSON.stringify(entry('U8', [], at, at + 1)));
  const header = `{"__proto__":${first},"constructor":${second}}  `;
  const tensors = await sn.loadSafetensors(file(header, new Uint8Array([7, 8])));
  expect(Object.entries(tensors).map(([name, x]) => [name, list(x)])).toEqual([
    ['__proto__', [7]],
    ['constructor', [8]],
  ]);
  expect(tensors.toString).toBeUndefined();
  expect(
    sn
      .compile((all) => sn.add(...Object.values(all)))(tensors)
      .dataSync()[0],
  ).toBe(15);
});

test('the tensors are weights, so a transform of one is not repeated', async () => {
  const { w } = await sn.loadSafetensors(file({ w: entry('F32', [64, 64], 0, 16384) }, new Float32Array(4096)));
  const x = sn.tensor(new Float32Array(4096), [64, 64]);
  expect(sn.explain(() => sn.matmul(x, sn.exp(w))).map(({ ops }) => ops)).toEqual(['matmul']);
});

test('a file that is cut anywhere is rejected', async () => {
  for (let length = 0; length < SAMPLE.length; length++) {
    await expect(sn.loadSafetensors(SAMPLE.subarray(0, length))).rejects.toThrow(/cut short|has only/);
  }
});

const four = new Uint8Array(4);

test.each([
  [Buffer.alloc(16, 0xff), 'not a safetensors file'],
  [Buffer.from('version https://git-lfs.github.com/spec/v1'), 'Git LFS pointer'],
  [Buffer.from('<!DOCTYPE html><html>'), 'web page'],
  [file('{"a":'), 'header is not JSON'],
  [file('[]'), 'not a JSON object'],
  [file({ a: null }), '"a" is not described by an object'],
  [file({ a: entry('F8_E4M3', [4], 0, 4) }, four), 'has the dtype "F8_E4M3"'],
  [file({ a: entry('U8', [-2, -2], 0, 4) }, four), 'has no shape'],
  [file({ a: entry('U8', [4], -4, 0) }, four), 'has no data_offsets'],
  [file({ a: entry('F32', [2 ** 40], 0, 4) }, four), 'but is given 4'],
  [file({ a: entry('U8', [2 ** 40], 0, 2 ** 40) }, four), 'cut short'],
  [file({ a: entry('U8', [4], 0, 4), b: entry('U8', [4], 0, 4) }, four), '"b" overlaps'],
  [file({ a: entry('U8', [2], 2, 4) }, four), '"a" leaves a gap'],
  [file({ a: entry('U8', [2], 0, 2) }, four), 'last 2 bytes belong to no tensor'],
  [7, 'it takes a path or bytes'],
])('lying file %#', async (bytes, message) => {
  await expect(sn.loadSafetensors(bytes)).rejects.toThrow(message);
});
