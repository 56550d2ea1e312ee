import { afterEach, expect, test } from 'vitest';
import * as sn from './index.js';
import { list } from './testing/values.js';

const { memoryLimit } = sn.configure();
afterEach(() => sn.configure({ memoryLimit }));

const MIB = 2 ** 20;

test.each([
  ['ops that are never read', (x) => sn.neg(x)],
  ['scopes', (x) => sn.scope(() => sn.neg(x))],
  ['a compiled function', sn.compile((x) => sn.neg(x))],
])('a synchronous loop of %s that frees nothing stays within the memory limit', (_, negate) => {
  sn.synchronize();
  sn.configure({ memoryLimit: sn.stats().memory.reserved + 24 * MIB });
  const first = sn.tensor(new Float32Array(MIB / 4).fill(1));
  let last = first;
  for (let i = 0; i < 41; i++) last = negate(last);
  expect([list(sn.slice(first, 0, 0, 1)), list(sn.slice(last, 0, 0, 1))]).toEqual([[1], [-1]]);
});

test('a synchronous loop keeps no disposed tensors on the heap', () => {
  const heap = () => {
    globalThis.gc();
    return process.memoryUsage().heapUsed;
  };
  const before = heap();
  for (let i = 0; i < 50_000; i++) sn.tensor(i).dispose();
  expect(heap() - before).toBeLessThan(8 * MIB);
});
