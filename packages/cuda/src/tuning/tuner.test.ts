import { expect, test } from 'vitest';
import { winnerOf } from './tuner.js';

const MIB = 2 ** 20;

test.each([
  ['the fastest wins over a leaner one that is clearly slower', [1, 32], [1.1, 0], 0],
  ['a far leaner one wins if it is nearly as fast', [1, 32], [1.02, 4], 1],
  ['a little less scratch does not count', [1, 6], [1.01, 4], 0],
])('%s', (_, first, second, winner) => {
  const timed = [first, second].map(([milliseconds, size]) => ({ milliseconds, candidate: { scratch: size * MIB } }));
  expect(winnerOf(timed)).toBe(timed[winner].candidate);
});
