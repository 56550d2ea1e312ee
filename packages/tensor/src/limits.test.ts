import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import * as sn from './index.js';
import { list } from './testing/values.js';

test.for([
  ['split', 'UNSUPPORTED', () => sn.split(sn.zeros([1e9]), 1)],
  ['unstack', 'UNSUPPORTED', () => sn.unstack(sn.zeros([1e9, 1]))],
  ['adaptiveAvgPool', 'UNSUPPORTED', () => sn.adaptiveAvgPool(sn.zeros([1, 1, 3]), 1e9)],
  ['LSTM', 'UNSUPPORTED', () => new sn.nn.LSTM(1, 1, { layers: 1e9 })],
  ['GRU', 'UNSUPPORTED', () => new sn.nn.GRU(1, 1).forward(sn.zeros([1e6, 1, 1]))],
  ['dataSync', 'OUT_OF_MEMORY', () => sn.zeros([1e6, 1e6]).dataSync()],
  ['data', 'OUT_OF_MEMORY', () => sn.zeros([1e6, 1e6]).data()],
  ['tensor', 'OUT_OF_MEMORY', () => sn.tensor(Array(1e4).fill(Array(1e4).fill(Array(1e4).fill(0))))],
  ['a shape of holes', 'INVALID_ARGUMENT', () => sn.zeros(Array(1e9))],
  ['batcher', 'INVALID_ARGUMENT', () => sn.batcher(sn.neg, { batchSizes: [1e9] })],
])('%s refuses a size that would exhaust the host', async ([, code, work]) => {
  await expect((async () => sn.scope(work))()).rejects.toMatchObject({ code });
  expect(list(sn.neg(sn.ones([1])))).toEqual([-1]);
});

test('rows of any kinds keep their order', () => {
  const long = Array.from({ length: 70_000 }, (_, i) => i);
  const rows = [long, Int32Array.from(long).reverse(), long];
  const wrong = sn
    .tensor(rows)
    .dataSync()
    .findIndex((x, i) => x !== rows[Math.floor(i / long.length)][i % long.length]);
  expect(wrong).toBe(-1);
});

test('rows are not listed on the heap', () => {
  const script = `import * as sn from '@sinter/tensor';
    console.log(sn.tensor(Array(16).fill(new Uint8Array(2 ** 20))).size);`;
  const options = ['--max-old-space-size=64', '--input-type=module', '--eval', script];
  expect(spawnSync(process.execPath, options, { encoding: 'utf8' }).stdout).toBe(`${2 ** 24}\n`);
});
