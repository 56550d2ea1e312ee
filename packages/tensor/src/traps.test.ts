// Faults that users have met in other GPU back ends.

import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import * as sn from './index.js';
import { expectClose, list, noise } from './testing/values.js';

beforeEach(() => void sn.configure({ precision: 'fp32' }));
afterEach(() => void sn.configure({ precision: 'tf32' }));

test('uneven pads in average pooling', () => {
  const x = sn.tensor([1, 2, 3, 4, 5, 6, 7, 8, 9], [1, 1, 1, 9]);
  const options = {
    stride: [1, 3],
    padding: [
      [0, 0],
      [0, 3],
    ],
  };
  expectClose(sn.avgPool2d(x, [1, 7], options), [4, 5.57143]);
  expectClose(sn.avgPool2d(x, [1, 7], { ...options, countIncludePad: false }), [4, 6.5]);
  const row = sn.reshape(x, [1, 1, 9]);
  expectClose(sn.avgPool1d(row, 7, { stride: 3, padding: [[0, 3]], ceilMode: true }), [4, 5.57143, 4]);
});

test('non-finite values in max pooling', () => {
  const x = sn.tensor([-Infinity, -Infinity, -Infinity, -Infinity, 1, Number.NaN, 3, 2], [2, 1, 2, 2]);
  expect(list(sn.maxPool2d(x, 2))).toEqual([-Infinity, Number.NaN]);
});

test('more than 65,535 rows', () => {
  const x = sn.tensor(new Float32Array(140_000).fill(3), [70_000, 2, 1, 1]);
  expectClose(sn.batchNorm(x, sn.tensor([1, 1]), sn.tensor([4, 4])), new Array(140_000).fill(0.99999875), 5e-7);
});

test('more than 65,535 rows in training, forward and backward', () => {
  const x = sn.tile(sn.tensor([1, 1, 3, 5], [2, 2, 1, 1]), [35_000, 1, 1, 1]);
  const normal = (weight) => sn.batchNormTraining(x, { weight, epsilon: 0 }).output;
  expectClose(sn.slice(normal(sn.ones([2])), 0, -2), [-1, -1, 1, 1]);
  expectClose(sn.grad((weight) => sn.sum(sn.mul(normal(weight), x)))(sn.ones([2])), [70_000, 140_000]);
});

test("a batch's variance is the biased one", () => {
  const { mean, variance } = sn.batchNormTraining(sn.tensor([1, 2, 3, 4], [4, 1]));
  expect([mean, variance].map(list)).toEqual([[2.5], [1.25]]);
});

test.each([
  ['layerNorm', [1, 4], sn.layerNorm],
  ['batchNormTraining', [4, 1], (x) => sn.batchNormTraining(x).output],
  ['instanceNorm', [1, 1, 4], sn.instanceNorm],
  ['groupNorm', [1, 2, 2], (x) => sn.groupNorm(x, 1)],
])('a large mean does not cancel the variance of %s, nor its gradient', (_, shape, norm) => {
  const [near, far] = [0, 40_000].map((mean) => sn.add(sn.tensor([0, 1, 2, 3], shape), mean));
  expectClose(norm(far), [-1.3416354, -0.4472118, 0.4472118, 1.3416354]);
  const slope = sn.grad((x) => sn.sum(sn.mul(norm(x), sn.tensor([1, -2, 5, 3], shape))));
  expectClose(slope(far), slope(near));
});

test("LRN's alpha is divided by the window", () => {
  const x = sn.tensor([1, 2, 3], [1, 3, 1]);
  expectClose(sn.lrn(x, 3, { alpha: 1, beta: 0.5 }), [0.61237, 0.84017, 1.29904]);
  expectClose(sn.lrn(x, 17, { alpha: 1, beta: 0.5 }), [0.74053, 1.48106, 2.22159]);
});

test("the gates are sigmoids, and a GRU's reset gate comes after its recurrent bias", () => {
  const ones = { weightIh: sn.ones([4, 1]), weightHh: sn.ones([4, 1]) };
  expectClose(sn.lstm(sn.full([1, 1, 1], 2), [ones]).output, [0.608283]);
  const zeros = { weightIh: sn.zeros([3, 1]), weightHh: sn.zeros([3, 1]), biasHh: sn.tensor([0, 0, 1]) };
  expectClose(sn.gru(sn.zeros([1, 1, 1]), [zeros]).output, [0.231059]);
});

test('16-bit floats accumulate in float32', () => {
  const x = sn.tensor(new Array(1024).fill(10_000), { dtype: 'float16' });
  expect(list(sn.mean(x))).toEqual([10_000]);
  const ones = sn.tensor(new Array(4096).fill(1), { dtype: 'float16' });
  expect([sn.sum(ones), sn.matmul(ones, ones)].map(list)).toEqual([[4096], [4096]]);
  expect(new Set(list(sn.rmsNorm(x)))).toEqual(new Set([1]));
  expect(list(sn.grad((bias) => sn.sum(sn.add(ones, bias)))(sn.zeros([], 'float16')))).toEqual([4096]);
  const rows = sn.zeros([4096], 'int32');
  expect(list(sn.grad((table) => sn.sum(sn.embedding(rows, table)))(sn.zeros([1, 1], 'float16')))).toEqual([4096]);
});

test('empty tensors, after freeing a buffer full of NaN', () => {
  sn.scope(() => void sn.neg(sn.tensor(new Float32Array(12).fill(Number.NaN))).dataSync());
  expect(list(sn.matmul(sn.zeros([3, 0]), sn.zeros([0, 4])))).toEqual(new Array(12).fill(0));
  expect(list(sn.linear(sn.zeros([3, 0]), sn.zeros([2, 0]), sn.tensor([1, 2])))).toEqual([1, 2, 1, 2, 1, 2]);
  expect(sn.conv2d(sn.zeros([0, 3, 4, 4]), noise([2, 3, 1, 1])).shape).toEqual([0, 2, 4, 4]);
});

const CHOICES = Object.entries({ max: sn.max, min: sn.min, argmax: sn.argmax, argmin: sn.argmin });

test.each(CHOICES)('%s refuses an empty axis, as in PyTorch', (op, choose) => {
  const empty = sn.zeros([0, 3]);
  for (const axis of [undefined, 0, -2]) expect(() => choose(empty, axis)).toThrow(new RegExp(`^${op}: an empty axis`));
  expect(choose(empty, 1).shape).toEqual([0]);
});

test.each(['float32', 'float16'])('misaligned views of %s', (dtype) => {
  const whole = sn.cast(noise([4200]), dtype);
  const numbers = whole.dataSync();
  const layer = (part) => sn.linear(part(4096, [64, 64]), part(4096, [64, 64]), part(64, [64]));
  for (const at of [1, 2, 4]) {
    const viewed = (x) => layer((length, shape) => sn.reshape(sn.slice(x, 0, at, at + length), shape));
    const fresh = layer((length, shape) => sn.tensor(numbers.slice(at, at + length), { shape, dtype }));
    for (const y of [sn.scope(() => viewed(whole)), sn.compile(viewed)(whole)]) {
      expectClose(y, fresh, dtype === 'float16' ? 4e-3 : 1e-5);
    }
  }
});

test('fp32 is not TF32, whichever precision ran before', () => {
  const fine = 1 + 2 ** -12;
  const x = sn.tensor(new Float32Array(256 * 256).fill(fine), [256, 256]);
  const products = (y) => [
    sn.matmul(y, sn.eye(256)),
    sn.conv2d(sn.reshape(y, [1, 256, 16, 16]), sn.reshape(sn.eye(256), [256, 256, 1, 1])),
  ];
  const compiled = sn.compile(products);
  for (const [precision, expected] of [
    ['fp32', fine],
    ['fp16', 1],
    ['fp32', fine],
    ['bf16', 1],
    ['fp32', fine],
  ]) {
    sn.configure({ precision });
    for (const y of [...sn.scope(() => products(x)), ...compiled(x)]) expect([...new Set(list(y))]).toEqual([expected]);
  }
});

test('GELU after a linear layer is the exact one', () => {
  const y = sn.scope(() => sn.gelu(sn.linear(sn.tensor([[-4], [0]]), sn.tensor([[1]]), sn.tensor([1]))));
  expectClose(y, [-0.00404969, 0.84134475], 1e-6);
  expectClose(sn.gelu(sn.tensor([-3, 1]), { approximate: 'tanh' }), [-0.00363739, 0.84119199], 1e-6);
});

test('a fully masked row of softmax leaves the others alone', () => {
  const y = sn.softmax(
    sn.tensor([
      [-Infinity, -Infinity],
      [0, 0],
      [-3.4e38, -3.4e38],
    ]),
  );
  expect(list(y)).toEqual([Number.NaN, Number.NaN, 0.5, 0.5, 0.5, 0.5]);
});

test.each([
  ['false', (hidden) => sn.logicalNot(hidden), 'zeros'],
  ['−Infinity', (hidden) => sn.where(hidden, -Infinity, 0), 'zeros'],
  ['the lowest float', (hidden) => sn.where(hidden, -3.4028234e38, 0), 'the mean'],
])('an attention row that is fully masked by %s', (_, maskOf, gives) => {
  // Sizes and a precision that the fused kernel takes.
  sn.configure({ precision: 'tf32' });
  const [q, k, v] = [0, 1, 2].map(() => noise([1, 1, 16, 16]));
  const mask = maskOf(sn.equal(sn.reshape(sn.arange(16), [16, 1]), 0));
  const y = sn.scope(() => sn.attention(q, k, v, { mask }));
  expectClose(sn.slice(y, 2, 0, 1), gives === 'zeros' ? sn.zeros([16]) : sn.mean(v, 2), 2e-3);
  expectClose(sn.slice(y, 2, 1), sn.slice(sn.attention(q, k, v), 2, 1), 2e-3);
  const grads = sn.grad((given) => sn.sum(sn.square(sn.attention(...given, { mask }))))([q, k, v]);
  expect(grads.flatMap(list).every(Number.isFinite)).toBe(true);
});

test('an index out of range is an error, and the next op works', async () => {
  const table = noise([6, 4]);
  expect(() => sn.take(table, [6])).toThrow('take: an index is out of range');
  expect(() => sn.take(table, [-7])).toThrow('take: an index is out of range');
  const lookUp = sn.compile((index) => sn.take(table, index));
  await expect(lookUp(sn.tensor(new Int32Array([6]))).data()).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
  expect(list(lookUp(sn.tensor(new Int32Array([-1]))))).toEqual(list(table).slice(20));
});

test('keys leave out no attribute', () => {
  const [x, filter] = [noise([1, 4, 6, 6]), noise([4, 4, 3, 3])];
  const variants = [
    { padding: 1 },
    { padding: 2, dilation: 2 },
    {
      padding: [
        [2, 0],
        [0, 2],
      ],
    },
  ];
  const expected = variants.map((options) => list(sn.compile(() => sn.conv2d(x, filter, options))()));
  expect(new Set(expected.map(String)).size).toBe(3);
  for (const i of [0, 1, 2, 1, 0, 2])
    expectClose(
      sn.scope(() => sn.conv2d(x, filter, variants[i])),
      expected[i],
    );
});

test.each([
  ['a bias along the width', (y, vector) => sn.relu(sn.add(y, vector))],
  ['a bias that is subtracted from', (y, vector) => sn.relu(sn.sub(sn.reshape(vector, [4, 1, 1]), y))],
  ['a second user of the product', (y, vector) => sn.mul(sn.relu(sn.batchNorm(y, vector, sn.exp(vector))), y)],
  ['a residual after the ReLU', (y, _, x) => sn.add(sn.relu(y), x)],
])('a fusion that nearly matches: %s', (_, tail) => {
  const [x, filter, vector] = [noise([2, 4, 4, 4]), noise([4, 4, 1, 1]), noise([4])];
  const model = (input) => tail(sn.conv2d(input, filter), vector, input);
  sn.configure({ eager: true });
  const unfused = list(model(x));
  sn.configure({ eager: false });
  expectClose(sn.compile(model)(x), unfused);
});

test('integers do not pass through floats', () => {
  const big = 2n ** 60n;
  const exact = (a, b) => [sn.add(a, 2), sn.sum(b), sn.max(sn.add(b, big)), sn.argmax(b)];
  const inputs = [sn.tensor([2 ** 24 + 1], { dtype: 'int32' }), sn.tensor([big, big + 1n])];
  for (const run of [exact, sn.compile(exact)]) {
    expect(run(...inputs).map(list)).toEqual([[2 ** 24 + 3], [2n * big + 1n], [2n * big + 1n], [1]]);
  }
});

describe.runIf(sn.device().kind === 'cuda')('on the GPU', () => {
  afterEach(() => void sn.trim());

  test('2³¹ elements in one sample', () =>
    sn.scope(() => {
      const x = sn.ones([1, 32, 512, 512, 256]);
      sn.synchronize();
      const y = sn.conv3d(x, sn.ones([1, 32, 1, 1, 1]));
      sn.synchronize();
      expect([sn.min(y), sn.max(y), sn.take(sn.flatten(y), [-1])].map(list)).toEqual([[32], [32], [32]]);
    }));

  test('a large bfloat16 3D convolution is the same as slab by slab', () =>
    sn.scope(() => {
      const x = sn.scope(() => sn.cast(sn.random.normal([1, 16, 124, 1282, 722]), 'bfloat16'));
      const filter = sn.cast(noise([16, 16, 1, 3, 3]), 'bfloat16');
      sn.synchronize();
      const whole = sn.conv3d(x, filter);
      sn.synchronize();
      const compare = sn.compile((input, output, depths) => {
        const slab = sn.conv3d(sn.take(input, depths, 2), filter);
        return [sn.max(sn.abs(sn.sub(slab, sn.take(output, depths, 2)))), sn.max(slab)];
      });
      for (let start = 0; start < 124; start += 4) {
        const [[worst], [largest]] = compare(x, whole, sn.arange(start, start + 4)).map(list);
        expect(largest).toBeGreaterThan(16);
        // One step of bfloat16, by which two engines may round apart.
        expect(worst, `from depth ${start}`).toBeLessThanOrEqual(largest / 128);
      }
      compare.dispose();
    }));
});
