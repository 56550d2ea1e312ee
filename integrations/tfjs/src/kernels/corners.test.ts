import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { onStock } from '../testing/training.js';

const CORNERS = [0, 1, -1, 2, -0.5, 1e-30, 3e38, -3e38, Infinity, -Infinity, NaN];
const PAIRS = CORNERS.flatMap((a) => CORNERS.map((b) => [a, b]));
const operands = () => tf.unstack(tf.tensor2d(PAIRS), 1);

const { pow, mod, maximum, minimum, atan2, divNoNan, argMax, argMin, max, min, mean, sum, prod } = tf;

const cases = [
  ...Object.entries({ pow, mod, maximum, minimum, atan2, divNoNan }).map(([name, op]) => [
    name,
    () => op(...operands()),
  ]),
  ...Object.entries({ argMax, argMin, max, min }).map(([name, op]) => [name, () => op(tf.tensor2d(PAIRS), 1)]),
  ...Object.entries({ argMax, argMin, max, min, mean, sum, prod }).flatMap(([name, op]) =>
    ['float32', 'int32'].map((dtype) => [`${name} of no ${dtype}`, () => op(tf.zeros([2, 0], dtype), 1)]),
  ),
];

test.for(cases)("%s is the cpu backend's at the corners", async ([, work]) => {
  const outcome = () => {
    const y = work();
    return [y.dtype, y.shape, [...y.dataSync()].map((x) => Number(x.toPrecision(4)) + 0)];
  };
  const expected = await onStock(outcome);
  expect(outcome()).toEqual(expected);
});

test.for([
  ['split', 'UNSUPPORTED', () => tf.split(tf.fill([1e9], 0), 1e9)],
  ['unstack', 'UNSUPPORTED', () => tf.unstack(tf.fill([1e9], 0))],
  ['a read', 'OUT_OF_MEMORY', () => tf.fill([1e6, 1e6], 0).dataSync()],
])('%s refuses a size that would exhaust the host', ([, code, work]) => {
  expect(() => tf.tidy(work)).toThrow(expect.objectContaining({ code }));
});

test("an op keeps none of the caller's arrays, and hands out none of its own", () => {
  const [window, strides, shape] = [
    [2, 2],
    [1, 1],
    [1, 3, 3, 1],
  ];
  const x = tf.range(0, 9).reshape(shape);
  const y = tf.maxPool(x, window, strides, 'valid');
  for (const list of [window, strides, shape, tf.neg(x).shape, tf.neg(y).shape]) list.fill(7);
  expect([y.shape, [...y.dataSync()]]).toEqual([
    [1, 2, 2, 1],
    [4, 5, 7, 8],
  ]);
});
