import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { longestStall, repeat } from './timing.js';

test('warm runs are not counted, and the budget ends a timing only after the least runs', async () => {
  const run = async (turn) => [1000, 4, 1, 2, 9, 5][turn];
  expect(await repeat(run, { warm: 1, least: 2, most: 9, budget: 10 })).toEqual({
    median: 3,
    fastest: 1,
    slowest: 9,
    runs: 4,
  });
  expect((await repeat(run, { warm: 0, least: 3, most: 9, budget: 10 })).runs).toBe(3);
});

test('a stall is time spent blocking, not time spent waiting', async () => {
  const once = { warm: 0, least: 1, most: 1, budget: 0 };
  const block = async () => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    return 100;
  };
  expect(await longestStall(block, once)).toBeGreaterThan(95);
  expect(await longestStall(() => sleep(1000, 1000), once)).toBeLessThan(500);
});
