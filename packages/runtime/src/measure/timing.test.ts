import { expect, test } from 'vitest';
import { repeat } from './timing.js';

test('warm runs are not counted, and the budget ends a timing only after the least runs', async () => {
  const run = async (turn) => [1000, 4, 1, 2, 9, 5][turn];
  expect(await repeat(run, { warm: 1, least: 2, most: 9, budget: 10 })).toEqual({
    median: 3,
    fastest: 1,
    slowest: 9,
    quartiles: [1.75, 5.25],
    runs: 4,
  });
  expect((await repeat(run, { warm: 0, least: 3, most: 9, budget: 10 })).runs).toBe(3);
});
