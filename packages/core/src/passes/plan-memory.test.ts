import { expect, test } from 'vitest';
import { seeded } from '../../../cpu/src/testing/cases.js';
import { planMemory } from './plan-memory.js';

test('a chain takes turns between two blocks', () => {
  const chain = [0, 1, 2, 3].map((first) => ({ bytes: 100, first, last: first + 1 }));
  expect(planMemory(chain)).toEqual({ offsets: [0, 256, 0, 256], arenaBytes: 512 });
});

test('neighbouring gaps join', () => {
  const blocks = [
    [256, 0, 0],
    [256, 0, 1],
    [256, 0, 9],
    [512, 2, 9],
  ].map(([bytes, first, last]) => ({ bytes, first, last }));
  expect(planMemory(blocks)).toEqual({ offsets: [0, 256, 512, 0], arenaBytes: 768 });
});

test('each random block gets the lowest aligned offset at which it overlaps no live block', () => {
  const next = seeded(1);
  const blocks = Array.from({ length: 400 }, (_, i) => ({
    bytes: 1 + Math.floor(next() ** 3 * 5000),
    first: i >> 1,
    last: (i >> 1) + Math.floor(next() ** 2 * 30),
  }));
  const placed = [];
  for (const { bytes, first, last } of blocks) {
    const alive = placed.filter((block) => block.last >= first);
    let start = 0;
    while (alive.some((block) => block.start < start + bytes && start < block.end)) start += 256;
    placed.push({ start, end: start + bytes, last });
  }
  const arenaBytes = Math.ceil(Math.max(...placed.map(({ end }) => end)) / 256) * 256;
  expect(planMemory(blocks)).toEqual({ offsets: placed.map(({ start }) => start), arenaBytes });
});

test('a large block that comes late is placed first', () => {
  const unit = 2 ** 24;
  const blocks = [
    [1, 0, 1],
    [1, 1, 2],
    [2, 2, 3],
  ].map(([size, first, last]) => ({ bytes: size * unit, first, last }));
  expect(planMemory(blocks)).toEqual({ offsets: [0, 2 * unit, 0], arenaBytes: 3 * unit });
});
