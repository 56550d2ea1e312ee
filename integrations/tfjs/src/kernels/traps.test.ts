import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { synchronize } from '../index.js';
import { expectAsStock, expectClose, numbersOf, sample } from '../testing/training.js';

const flat = (x: tf.Tensor) => [...x.dataSync()];
const distinct = (x: tf.Tensor) => [...new Set(x.dataSync())];

/** Small integers are computed on the host. This gives the same ones, from the device. */
const onDevice = (numbers: number[]) =>
  tf.where(tf.ones([numbers.length]).greater(0), tf.tensor1d(numbers, 'int32'), tf.scalar(0, 'int32'));

test('max pooling keeps −Infinity and passes over NaN', () => {
  const pooled = (window: number[]) => flat(tf.maxPool(tf.tensor3d(window, [2, 2, 1]), 2, 2, 'valid'));
  expect(pooled([-Infinity, -Infinity, -Infinity, -Infinity])).toEqual([-Infinity]);
  expect(pooled([1, NaN, 3, 2])).toEqual([3]);
  const slope = tf.grad((x) => tf.maxPool(x as tf.Tensor3D, 2, 2, 'valid'));
  expect(flat(slope(tf.tensor3d([1, NaN, 3, 2], [2, 2, 1])))).toEqual([0, 0, 1, 0]);
});

test('batch norm reaches more than 65,535 rows', () => {
  const y = tf.batchNorm(tf.fill([70000, 1, 1, 2], 3), [1, 1], [4, 4], undefined, undefined, 1e-5);
  expect(distinct(y)).toEqual([expect.closeTo(0.999999, 6)]);
});

test('a large mean does not cancel the variance', () => {
  const x = tf.tensor1d([40000, 40001, 40002, 40003]);
  const { mean, variance } = tf.moments(x);
  expectClose(numbersOf([tf.batchNorm(x, mean, variance, 0, 1, 1e-5)]), [[-1.34164, -0.44721, 0.44721, 1.34164]], 1e-5);
});

test("LRN's alpha is not divided by the window", () => {
  const normalised = (radius: number) =>
    numbersOf([tf.localResponseNormalization(tf.tensor3d([1, 2, 3], [1, 1, 3]), radius, 1, 1, 0.5)]);
  expectClose(normalised(1), [[0.40825, 0.5164, 0.80178]], 1e-5);
  expectClose(normalised(8), [[1, 2, 3].map((x) => x / Math.sqrt(15))], 1e-5);
});

test('a product over nothing is zeros, or the bias', () => {
  const spoilt = tf.fill([3, 4], NaN);
  synchronize();
  spoilt.dispose();
  const [a, b] = [tf.zeros([3, 0]), tf.zeros([0, 4])];
  expect(distinct(tf.matMul(a, b))).toEqual([0]);
  expect(tf.fused.matMul({ a, b, bias: tf.tensor1d([1, 2, 3, 4]) }).arraySync()).toEqual(Array(3).fill([1, 2, 3, 4]));
});

test.each([1, 2, 4])('operands may start %i elements into a buffer', (offset) =>
  expectAsStock(() => {
    const [a, b] = [1, 2].map((seed) => sample([5000], seed).slice(offset, 4096).reshape([64, 64]));
    return numbersOf([tf.fused.matMul({ a, b, bias: sample([100]).slice(offset, 64) })]);
  }),
);

test('fp32 is not TF32', () => {
  const [x, identity] = [tf.fill([256, 256], 1 + 2 ** -12), tf.eye(256)];
  expect(distinct(tf.matMul(x, identity))).toEqual([1.000244140625]);
  const y = tf.conv2d(
    x.reshape<tf.Tensor4D>([1, 16, 16, 256]),
    identity.reshape<tf.Tensor4D>([1, 1, 256, 256]),
    1,
    'same',
  );
  expect(distinct(y)).toEqual([1.000244140625]);
});

test('the exact GELU after a product stays exact', () => {
  const x = tf.matMul(tf.tensor2d([[-2], [2]]), tf.tensor2d([[1]])).add(tf.tensor1d([-1]));
  const [low, high] = flat(x.mul(0.5).mul(x.div(Math.SQRT2).erf().add(1)));
  expect([low, high]).toEqual([expect.closeTo(-0.00404969, 6), expect.closeTo(0.84134475, 6)]);
});

test('a fully masked attention row does not touch the others', () => {
  const attend = (mask: number) =>
    tf.matMul(
      tf
        .zeros([2, 2])
        .add(
          tf.tensor2d([
            [mask, mask],
            [0, mask],
          ]),
        )
        .softmax(),
      tf.tensor2d([[2], [4]]),
    );
  expect(flat(attend(-Infinity))).toEqual([NaN, 2]);
  expect(flat(attend(-3.4028234663852886e38))).toEqual([3, 2]);
});

test.each([6, -1])('row %i of six is an error, and the next op works', async (row) => {
  const x = tf.range(0, 24).reshape([6, 4]);
  expect(() => tf.gather(x, [row])).toThrow(`the index value ${row} is not in [0, 5]`);
  const [spoilt, sound] = [tf.gather(x, onDevice([row])).add(1), tf.gather(x, onDevice([5]))];
  expect(() => spoilt.dataSync()).toThrow('GatherV2: an index is not in [0, 5]');
  await expect(spoilt.data()).rejects.toThrow('GatherV2');
  expect(flat(sound)).toEqual([20, 21, 22, 23]);
  expect(() => tf.gatherND(x, onDevice([0, row]).reshape([1, 2])).dataSync()).toThrow('out of range');
  expect(() => tf.scatterND(onDevice([row]), [1], [6]).dataSync()).toThrow('out of range');
});

test('repeating a step changes its state once each time', () => {
  const state = tf.variable(tf.zeros([2048]));
  const seen = Array.from({ length: 40 }, () => {
    tf.tidy(() => state.assign(state.add(1)));
    return distinct(state);
  });
  expect(seen).toEqual(seen.map((_, i) => [i + 1]));
});

test('programs that differ only in an attribute, a dtype or a stride are told apart', () =>
  expectAsStock(() => {
    const [x, w] = [sample([1, 6, 6, 6]) as tf.Tensor4D, sample([3, 3, 6, 6]) as tf.Tensor4D];
    const works = [
      () => tf.conv2d(x, w, 1, 'same'),
      () => tf.conv2d(x, w, 1, 'same', 'NHWC', 2),
      () => tf.conv2d(x, w, 1, 'same', 'NCHW'),
      () => tf.fused.conv2d({ x, filter: w, strides: 1, pad: 'same', activation: 'leakyrelu', leakyreluAlpha: 0.1 }),
      () => tf.fused.conv2d({ x, filter: w, strides: 1, pad: 'same', activation: 'leakyrelu', leakyreluAlpha: 0.3 }),
      () => tf.batchNorm(x, tf.zeros([6]), tf.ones([6]), sample([6])),
      () => tf.batchNorm(x, tf.zeros([6]), tf.ones([6]), undefined, sample([6])),
      () => x.transpose([0, 2, 1, 3]),
      () => x.transpose([0, 1, 3, 2]),
      () => x.mul(9).square(),
      () => x.mul(9).toInt().square(),
    ];
    return [...works, ...works.toReversed()].map((work) => flat(tf.tidy(work)));
  }));

test('what nearly matches a fusion gives the unfused result', () =>
  expectAsStock(() => {
    const [x, w, row] = [sample([1, 6, 6, 6]) as tf.Tensor4D, sample([3, 3, 6, 6]) as tf.Tensor4D, sample([6], 2)];
    const product = () => tf.conv2d(x, w, 1, 'same');
    const twice = (y: tf.Tensor) => [y.add(row).relu(), y];
    const works = [
      () => [
        product()
          .add(row.reshape([6, 1]))
          .relu(),
      ],
      () => [row.sub(product()).relu()],
      () => [product().relu().add(row)],
      () => twice(product()),
    ];
    return works.flatMap((work) => numbersOf(tf.tidy(work)));
  }));

test('integers beyond the range of a float are exact', () => {
  const big = 2 ** 24 + 1;
  const [x, two] = [onDevice([big, big - 1, 2]), tf.scalar(2, 'int32')];
  expect(flat(x.add(two))).toEqual([big + 2, big + 1, 4]);
  expect([x.sum(), x.max(), x.argMax(), x.cumsum().max()].map(flat)).toEqual([
    [2 * big + 1],
    [big],
    [0],
    [2 * big + 1],
  ]);
  expect(flat(tf.floorDiv(x.mul(two), two))).toEqual([big, big - 1, 2]);
  expect(flat(tf.mod(x, two))).toEqual([1, 0, 0]);
  expect(flat(tf.topk(x.reverse(), 2).values)).toEqual([big, big - 1]);
  expect(flat(tf.matMul(x.reshape([1, 3]), tf.ones([3, 1], 'int32')))).toEqual([2 * big + 1]);
  expect(flat(tf.range(big, big + 2000, 1, 'int32')).at(-2)).toBe(big + 1998);
  expect(flat(tf.fill([2000], big, 'int32'))[0]).toBe(big);
});
