import { expect, it } from 'vitest';
import { fixed, floats, longs, noise } from '../testing/models.js';
import { expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

it.for([
  [
    [3, 4],
    [4, 5],
  ],
  [[4], [4, 5]],
  [[2, 3, 4], [4]],
  [[4], [4]],
  [
    [2, 1, 3, 4],
    [5, 4, 2],
  ],
])('MatMul matches: %j', ([a, b]) => expectOpParity('MatMul', [noise(a), noise(b)]));

it.for([
  [[3, 4], [4, 5], undefined, {}],
  [[3, 4], [5, 4], [5], { transB: 1 }],
  [[4, 3], [4, 5], [3, 1], { transA: 1, alpha: 0.5, beta: -2 }],
  [[4, 3], [5, 4], [3, 5], { transA: 1, transB: 1 }],
  [[3, 4], [4, 5], [], { beta: 0 }],
])('Gemm matches: %j × %j + %j, %j', ([a, b, c, attributes]) =>
  expectOpParity('Gemm', [noise(a), fixed(noise(b)), c && fixed(noise(c))], attributes),
);

it('multiplies integers exactly', async () => {
  const y = await runOp('MatMul', [longs([2n ** 53n + 1n, 1], [1, 2]), longs([3, 2], [2, 1])]);
  expect(numbersOf(y)).toEqual([3n * 2n ** 53n + 5n]);
});

it('gives zeros, or the bias, for an empty inner axis', async () => {
  await runOp('Neg', [floats(new Array(12).fill(Number.NaN))]);
  const empty = [floats([], [3, 0]), floats([], [0, 4])];
  expect(numbersOf(await runOp('MatMul', empty))).toEqual(new Array(12).fill(0));
  expect(numbersOf(await runOp('Gemm', [...empty, floats([1, 2, 3, 4])]))).toEqual([
    1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4,
  ]);
});

it('keeps every bit of float32 under fp32', async () => {
  const identity = floats(
    Array.from({ length: 256 * 256 }, (_, i) => Number(i % 257 === 0)),
    [256, 256],
  );
  const y = await runOp('MatMul', [floats(new Array(256 * 256).fill(1 + 2 ** -12), [256, 256]), fixed(identity)]);
  expect(new Set(numbersOf(y))).toEqual(new Set([1.000244140625]));
});
