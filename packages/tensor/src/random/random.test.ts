import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { compiledBy, list } from '../testing/values.js';

const meanOf = (numbers) => numbers.reduce((total, x) => total + Number(x), 0) / numbers.length;
const shareOf = (numbers, wanted) => meanOf(numbers.map((x) => x === wanted));

test('a seed gives the same draws, compiled or not, and each draw is new', () => {
  const draw = () => [sn.dropout(sn.ones([64])), sn.dropout(sn.ones([64])), sn.random.uniform([4])];
  const compiled = sn.compile(draw);
  const run = (seed, ways) => {
    sn.random.seed(seed);
    compiled.warmup();
    return ways.flatMap((way) => sn.scope(way).map((x) => String(list(x))));
  };
  const first = run(1, [draw, draw, draw, draw]);
  expect(run(1, [compiled, compiled, draw, compiled])).toEqual(first);
  expect(new Set([...first, ...run(2, [draw, draw, draw, draw])]).size).toBe(24);
  expect(compiledBy(() => run(3, [draw, compiled, draw]))).toBe(0);
});

test('each distribution has its range and its moments', () => {
  sn.random.seed(0);
  const even = list(sn.random.uniform([8000], { low: -1, high: 3 }));
  expect([Math.min(...even), meanOf(even), Math.max(...even)]).toEqual([-1, 1, 3].map((x) => expect.closeTo(x, 1)));
  expect(Math.max(...list(sn.random.uniform([8000], { dtype: 'bfloat16' })))).toBe(1 - 2 ** -8);

  const bell = list(sn.random.normal([8000], { mean: 2, std: 0.5 }));
  expect(meanOf(bell)).toBeCloseTo(2, 1);
  expect(meanOf(bell.map((x) => Math.abs(x - 2) < 0.5))).toBeCloseTo(0.683, 1.5);

  const dice = list(sn.random.integers([8000], { low: -1, high: 3 }));
  expect([-1, 0, 1, 2].map((frontend) => shareOf(dice, frontend))).toEqual(Array(4).fill(expect.closeTo(0.25, 1.5)));
  const wide = list(sn.random.integers([2000], { high: 2 ** 50, dtype: 'int64' }));
  expect([meanOf(wide) / 2 ** 50, meanOf(wide.map((x) => x & 1n))]).toEqual(Array(2).fill(expect.closeTo(0.5, 1)));

  const order = list(sn.random.permutation(500));
  expect(order.toSorted((a, b) => a - b)).toEqual([...Array(500).keys()]);
  expect(order.filter((x, i) => x === i).length).toBeLessThan(8);

  const logits = sn.add(sn.zeros([8000, 1]), sn.log(sn.tensor([1, 0, 3, 6])));
  const classes = list(sn.random.categorical(logits));
  expect([0, 2, 3].map((i) => shareOf(classes, i))).toEqual([0.1, 0.3, 0.6].map((x) => expect.closeTo(x, 1.5)));
  expect(classes).not.toContain(1);
});

test('dropout zeroes its share and scales the rest', () => {
  sn.random.seed(0);
  const kept = list(sn.dropout(sn.full([8000], 3), 0.25));
  expect(new Set(kept)).toEqual(new Set([0, 4]));
  expect(shareOf(kept, 0)).toBeCloseTo(0.25, 1.5);
  expect([0, 1].flatMap((rate) => list(sn.dropout(sn.ones([2], 'float16'), rate)))).toEqual([1, 1, 0, 0]);
});

test.each([
  [() => sn.random.seed(0.5), 'seed: the seed must be a whole number, not 0.5'],
  [() => sn.compile(() => sn.random.seed(0))(), 'cannot seed'],
  [() => sn.random.uniform([2], { dtype: 'int32' }), 'uniform: it takes a float dtype, not int32'],
  [() => sn.random.uniform([2], { low: 2 }), 'low must not be above high'],
  [() => sn.random.normal(3), 'normal: the shape must be an array'],
  [() => sn.random.integers([2], { high: 0 }), 'high − low must be a whole number, one or more, not 0'],
  [() => sn.random.integers([2], { high: 300, dtype: 'uint8' }), 'uint8 cannot hold 299'],
  [() => sn.random.categorical(sn.zeros([2, 0])), 'has no classes'],
  [() => sn.dropout(sn.ones([2]), 1.5), 'dropout: the rate must be from 0 to 1, not 1.5'],
])('bad arguments are named: %#', (call, message) => expect(call).toThrow(message));
