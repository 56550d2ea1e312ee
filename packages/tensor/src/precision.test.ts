import { afterEach, describe, expect, test } from 'vitest';
import * as sn from './index.js';

afterEach(() => void sn.configure({ precision: 'tf32', checkRange: false }));

const list = (x) => [...sn.cast(x, 'float32').dataSync()];
const data = (shape, value, dtype = 'float32') =>
  sn.cast(sn.tensor(new Float32Array(shape[0] * (shape[1] ?? 1)).fill(value), shape), dtype);

describe.each(['fp16', 'bf16'])('under %s', (precision) => {
  const product = () => sn.matmul(data([2, 8], 1), sn.variable(data([8, 8], 1)));

  test.each([data, (...given) => sn.variable(data(...given))])('a mask and a residual keep their range %#', (make) => {
    sn.configure({ precision });
    expect(list(sn.softmax(sn.add(product(), make([8], -3.4028235e38))))).toEqual(Array(16).fill(1 / 8));
    expect(list(sn.add(product(), make([2, 8], 2e5)))).toEqual(Array(16).fill(200_008));
  });

  test('an outer product, and a product of data with a vector, are not rounded', () => {
    sn.configure({ precision });
    expect(list(sn.matmul(data([2, 1], 3), data([1, 2], 70_001)))).toEqual(Array(4).fill(210_003));
    expect(list(sn.matmul(data([2, 8], 70_001), data([8], 1)))).toEqual(Array(2).fill(560_008));
  });

  test.each([2 ** -30, 2 ** 17])('a scale of %d gives what it does unfolded', (scale) => {
    sn.configure({ precision });
    expect(list(sn.mul(product(), sn.variable(data([8], scale))))).toEqual(Array(16).fill(8 * scale));
  });
});

test.each([
  [2 ** -10, 2 ** 10, 2 ** 10, 2 ** 13],
  [2 ** 14, 2 ** -14, 2 ** -14, 2 ** -11],
])('a float16 product of %d and %d, scaled by %d in float32, keeps its weights in range', (x, w, scale, expected) => {
  const [weights, scales] = [data([8, 8], w, 'float16'), data([8], scale)].map((each) => sn.variable(each));
  const layer = sn.compile((y) => sn.cast(sn.mul(sn.cast(sn.matmul(y, weights), 'float32'), scales), 'float16'));
  expect(list(layer(data([2, 8], x, 'float16')))).toEqual(Array(16).fill(expected));
});

test('checkRange names the first op that overflows, and lets a gradient be taken', () => {
  sn.configure({ checkRange: true });
  const x = data([2], 300, 'float16');
  const error = expect.objectContaining({ code: 'OVERFLOW', message: expect.stringMatching(/^mul left its range/) });
  expect(() => list(sn.tanh(sn.mul(sn.abs(x), x)))).toThrow(error);
  expect(list(sn.exp(sn.add(x, -Infinity)))).toEqual([0, 0]);
  expect(list(sn.grad((y) => sn.sum(sn.mul(y, y)))(data([2], 3)))).toEqual([6, 6]);
});
