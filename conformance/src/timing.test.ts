import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { longestStall } from './timing.js';

test('a stall is time spent blocking, not time spent waiting', async () => {
  const once = { warm: 0, least: 1, most: 1, budget: 0 };
  const block = async () => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    return 100;
  };
  expect(await longestStall(block, once)).toBeGreaterThan(95);
  expect(await longestStall(() => sleep(1000, 1000), once)).toBeLessThan(500);
});
