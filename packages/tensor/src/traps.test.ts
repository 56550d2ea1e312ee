// Faults that users have met in other GPU back ends.

import { afterEach, beforeEach, expect, test } from 'vitest';
import * as sn from './index.js';
import { expectClose, list, noise } from './testing/values.js';

beforeEach(() => void sn.configure({ precision: 'fp32' }));
afterEach(() => void sn.configure({ precision: 'tf32' }));

const identity = (n) =>
  sn.tensor(
    Float32Array.from({ length: n * n }, (_, i) => (i % (n + 1) === 0 ? 1 : 0)),
    [n, n],
  );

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
});

test('non-finite values in max pooling', () => {
  const x = sn.tensor([-Infinity, -Infinity, -Infinity, -Infinity, 1, Number.NaN, 3, 2], [2, 1, 2, 2]);
  expect(list(sn.maxPool2d(x, 2))).toEqual([-Infinity, Number.NaN]);
});

test('more than 65,535 rows', () => {
  const x = sn.tensor(new Float32Array(140_000).fill(3), [70_000, 2, 1, 1]);
  expectClose(sn.batchNorm(x, sn.tensor([1, 1]), sn.tensor([4, 4])), new Array(140_000).fill(0.99999875), 5e-7);
});

test('16-bit floats accumulate in float32', () => {
  const x = sn.tensor(new Array(1024).fill(10_000), { dtype: 'float16' });
  expect(list(sn.mean(x))).toEqual([10_000]);
  const ones = sn.tensor(new Array(4096).fill(1), { dtype: 'float16' });
  expect([sn.sum(ones), sn.matmul(ones, ones)].map(list)).toEqual([[4096], [4096]]);
});

test('empty tensors, after freeing a buffer full of NaN', () => {
  sn.scope(() => void sn.neg(sn.tensor(new Float32Array(12).fill(Number.NaN))).dataSync());
  expect(list(sn.matmul(sn.zeros([3, 0]), sn.zeros([0, 4])))).toEqual(new Array(12).fill(0));
  expect(list(sn.linear(sn.zeros([3, 0]), sn.zeros([2, 0]), sn.tensor([1, 2])))).toEqual([1, 2, 1, 2, 1, 2]);
  expect(sn.conv2d(sn.zeros([0, 3, 4, 4]), noise([2, 3, 1, 1])).shape).toEqual([0, 2, 4, 4]);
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
    sn.matmul(y, identity(256)),
    sn.conv2d(sn.reshape(y, [1, 256, 16, 16]), sn.reshape(identity(256), [256, 256, 1, 1])),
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
