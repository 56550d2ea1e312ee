// Kinds of fault that users have met in GPU back ends, each with a small input whose answer is known.
import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { configureForTest, expectNear, sharedScope } from './testing/scope.js';

const counting = (length, from = 1) => Array.from({ length }, (_, i) => from + i);
const distinct = (numbers) => [...new Set(numbers)];

test('uneven pads in average pooling', () => {
  const scope = sharedScope();
  // Rounding the output's size up adds a fourth element of padding, which does not count.
  const options = { strides: [3], pads: [[0, 4]], countedPads: [[0, 3]] };
  expectNear(scope.read(s.averagePool(scope.tensor(counting(9), [1, 9, 1]), [7], options)), [4, 39 / 7, 4]);
});

test('non-finite values in max pooling', () => {
  const scope = sharedScope();
  const pool = (x) =>
    scope.read(
      s.maxPool(x, [2, 2], {
        pads: [
          [0, 0],
          [0, 0],
        ],
      }),
    );
  const mixed = scope.tensor([1, NaN, 3, 2], [1, 2, 2, 1]);
  expect(pool(scope.filled([1, 2, 2, 1], -Infinity))).toEqual([-Infinity]);
  expect([pool(mixed), pool(s.where(s.isNotANumber(mixed), -Infinity, mixed))]).toEqual([[NaN], [3]]);
});

test('more than 65,535 rows', () => {
  const scope = sharedScope();
  const statistics = { mean: scope.filled([2, 1, 1], 1), variance: scope.filled([2, 1, 1], 4), epsilon: 1e-5 };
  expectNear(distinct(scope.read(s.batchNorm(scope.filled([70_000, 2, 1, 1], 3), statistics))), [0.99999875], 6);
});

test('running statistics take the biased variance', () => {
  const scope = sharedScope();
  const x = scope.tensor([1, 2, 3, 4]);
  expectNear(scope.read(s.stack([s.mul(s.mean(x), 0.1), s.add(s.mul(s.variance(x), 0.1), 0.9)], 0)), [0.25, 1.025]);
});

test.each([
  [[1, 4], 1],
  [[4, 1], 0],
])('variance is not lost to cancellation in %j', (shape, axis) => {
  const scope = sharedScope();
  const x = scope.tensor(counting(4, 40_000), shape);
  const y = s.batchNorm(x, { mean: s.mean(x, [axis], true), variance: s.variance(x, [axis], true), epsilon: 1e-5 });
  expectNear(scope.read(y), [-1.34164, -0.44721, 0.44721, 1.34164], 4);
});

test('float16 is accumulated in float32', () => {
  const scope = sharedScope();
  const x = scope.filled([1024], 10_000, 'float16');
  expect(distinct(scope.read(s.inFullWidth(x, (wide) => s.mul(wide, s.rsqrt(s.mean(s.square(wide)))))))).toEqual([1]);
  expect([scope.read(s.mean(x)), scope.read(s.sum(scope.filled([4096], 1, 'float16')))]).toEqual([[10_000], [4096]]);
});

test.each([
  [1, 1, [0.40825, 0.5164, 0.80178]],
  [1, 1 / 3, [0.61237, 0.84017, 1.29904]],
  [8, 1, [1, 2, 3].map((x) => x / Math.sqrt(15))],
])("LRN's alpha, with radius %i and alpha %f", (radius, alpha, expected) => {
  const scope = sharedScope();
  const options = { before: radius, after: radius, bias: 1, alpha, beta: 0.5 };
  expectNear(scope.read(s.lrn(scope.tensor([1, 2, 3], [1, 1, 1, 3]), options)), expected, 4);
});

test('a product of empty tensors, after freeing a buffer of NaN', () => {
  const scope = sharedScope();
  scope.read(s.neg(scope.filled([3, 4], NaN)));
  const product = () => s.matmul(scope.filled([3, 0], 0), scope.filled([0, 4], 0));
  expect(scope.read(product())).toEqual(Array(12).fill(0));
  expect(scope.read(s.add(product(), scope.tensor([1, 2, 3, 4])))).toEqual([1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4]);
});

test.each(['float32', 'float16'])('misaligned %s views', (dtype) => {
  const scope = sharedScope();
  const numbers = counting(4100).map((i) => ((i * i) % 7) - 3);
  const flat = scope.tensor(numbers, [4100], dtype);
  const view = (start, shape) => s.reshape(s.narrow(flat, 0, start, s.sizeOf(shape)), shape);
  const copy = (start, shape) => scope.tensor(numbers.slice(start, start + s.sizeOf(shape)), shape, dtype);
  for (const [a, b, c] of [
    [1, 2, 4],
    [2, 4, 1],
    [4, 1, 2],
  ]) {
    const layer = (part) => scope.read(s.add(s.matmul(part(a, [64, 64]), part(b, [64, 64])), part(c, [64])));
    expect(layer(view)).toEqual(layer(copy));
  }
});

test.each([
  ['fp32', {}],
  ['tf32', { exact: true }],
  ['bf16', { exact: true }],
])('TF32 does not pass as fp32 under %s %j', (precision, options) => {
  configureForTest({ precision });
  const scope = sharedScope();
  const x = scope.filled([256, 256], 1 + 2 ** -12);
  const identity = scope.tensor(
    counting(65_536, 0).map((i) => Number(i % 257 === 0)),
    [256, 256],
  );
  const convolved = s.conv(s.reshape(x, [1, 16, 16, 256]), s.reshape(identity, [256, 1, 1, 256]), options);
  for (const y of [s.matmul(x, identity, options), convolved])
    expect(distinct(scope.read(y))).toEqual([1.000244140625]);
});

test('two GELUs', () => {
  const scope = sharedScope();
  const layer = () => s.add(s.matmul(scope.tensor([-4, 0], [2, 1]), scope.tensor([1], [1, 1])), scope.tensor([1]));
  expectNear(scope.read(s.gelu(layer())), [-0.00404969, 0.84134475], 6);
  expectNear(scope.read(s.geluTanh(layer())), [-0.00363739, 0.84119199], 6);
});

test.each([
  [-Infinity, NaN],
  [-3.4028234663852886e38, 3],
])('an attention row that is fully masked by %f', (fill, masked) => {
  const scope = sharedScope();
  const scores = s.where(scope.tensor([0, 0, 1, 0], [2, 2], 'bool'), scope.filled([2, 2], 1), fill);
  expect(scope.read(s.matmul(s.softmax(scores), scope.tensor([2, 4], [2, 1])))).toEqual([masked, 2]);
});

test('hardSigmoid gates', () => {
  const scope = sharedScope();
  const x = scope.tensor([2]);
  const cell = (gate) => scope.read(s.mul(gate, s.tanh(s.mul(gate, s.tanh(x)))));
  expectNear([...cell(s.hardSigmoid(x, 0.2, 0.5)), ...cell(s.sigmoid(x))], [0.630149, 0.608283]);
});

describe.each([false, true])('warming up changes no state (explicit: %s)', (explicit) => {
  /** Enough repeats that a device tunes and captures the step by itself. */
  function repeat(scope, step) {
    for (let i = 1; i <= 40; i++) {
      if (explicit && i <= 2) scope.runtime.warmup(step);
      else step();
      scope.runtime.flush();
    }
  }

  test('of a counter and an optimiser', () => {
    const scope = sharedScope();
    const ones = scope.filled([32, 32], 1);
    let [count, w] = [scope.filled([2000], 0), scope.runtime.markWeight(scope.filled([32, 32], 0))];
    const seen = [];
    repeat(scope, () => {
      count = scope.rebind(count, s.add(count, 1));
      w = scope.runtime.markWeight(scope.rebind(w, s.add(w, s.matmul(ones, ones))));
      scope.runtime.flush();
      seen.push([distinct(scope.read(count)), distinct(scope.read(w))]);
    });
    expect(seen).toEqual(counting(40).map((i) => [[i], [32 * i]]));
  });

  test('of dropout, which repeats its masks when it is seeded again', () => {
    const scope = sharedScope();
    const masks = () => {
      let key = scope.tensor([42, 0], [2], 'uint32');
      const held = [];
      repeat(scope, () => {
        key = scope.rebind(key, s.add(key, s.cast(s.iota(2), 'uint32')));
        held.push(scope.hold(s.less(s.random(key, [64]), 0.5)));
      });
      return held.map((mask) => scope.read(mask).join(''));
    };
    const first = masks();
    expect(distinct(first)).toHaveLength(40);
    expect(masks()).toEqual(first);
  });
});

test.each([2, 2000])('%i integers do not pass through floats', (size) => {
  const scope = sharedScope();
  const small = scope.filled([size], 2 ** 24 + 1, 'int32');
  const big = scope.tensor(
    counting(size, 0).map((i) => 2n ** 53n + BigInt(i % 2)),
    [size],
    'int64',
  );
  expect(distinct(scope.read(s.add(small, 2)))).toEqual([2 ** 24 + 3]);
  expect(scope.read(s.sum(s.cast(small, 'int64')))).toEqual([BigInt(size) * (2n ** 24n + 1n)]);
  expect([scope.read(s.max(big)), scope.read(s.argmax(big))]).toEqual([[2n ** 53n + 1n], [1]]);
  expect(scope.read(s.div(big, 3n))[1]).toBe((2n ** 53n + 1n) / 3n);
});
