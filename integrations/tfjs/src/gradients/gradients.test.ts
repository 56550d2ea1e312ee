import * as tf from '@tensorflow/tfjs';
import { describe, expect, test, vi } from 'vitest';
import { expectAsStock, expectSlopes, kernelsOf, numbersOf, onStock, sample, weighed } from '../testing/training.js';

const ints = (values, shape) => tf.tensor(values, shape, 'int32');
const inputsOf = (shapes) => shapes.map((shape, i) => sample(shape, 1 + i));
const gradientsOf = (f, shapes) => tf.grads((...xs) => weighed(f(...xs)))(inputsOf(shapes));
const normalize = (x, mean, root, offset, scale) => tf.batchNorm(x, mean, root.square().add(1), offset, scale);

describe('as stock tfjs', () => {
  test.each([
    ['sum', (x) => x.sum([0, -1]), [2, 3, 4]],
    ['sum of a scalar', (x) => x.sum(), []],
    ['mean', (x) => x.mean(1, true), [2, 3, 4]],
    ['tile', (x) => x.tile([2, 1, 3]), [2, 3, 2]],
    ['relu', (x) => x.round().relu().add(x.relu()), [4, 4]],
    ['segment sum', (x) => tf.unsortedSegmentSum(x, ints([1, -1, 0, 1]), 2), [4, 3]],
    ['lrn', (x) => tf.localResponseNormalization(x, 1, 1, 0.7, 0.75), [1, 2, 2, 5]],
    ['batch norm', normalize, [3, 2, 4], [4], [4], [4], [4]],
    ['conv2d', (x, w) => tf.conv2d(x, w, 2, 'same'), [1, 5, 4, 2], [3, 2, 2, 3]],
    ['conv2dTranspose', (x, w) => tf.conv2dTranspose(x, w, [1, 4, 4, 2], 2, 'same'), [1, 2, 2, 3], [3, 3, 2, 3]],
  ])('%s', (_, f, ...shapes) => expectAsStock(() => numbersOf(gradientsOf(f, shapes))));

  test('to the second order', () =>
    expectAsStock(() => {
      const slope = tf.grad((x) => x.tile([2, 1]).relu().square().mean(0).square().sum());
      return numbersOf(gradientsOf(slope, [[3, 4]]));
    }));
});

describe('against finite differences', () => {
  test.each([
    ['dilated conv2d', (x, w) => tf.conv2d(x, w, 1, 'same', 'NHWC', [2, 3]), [1, 5, 6, 2], [3, 2, 2, 3]],
    ['dilated conv2d in NCHW', (x, w) => tf.conv2d(x, w, 1, 'valid', 'NCHW', 2), [1, 2, 5, 6], [2, 2, 2, 3]],
    ['dilated depthwise', (x, w) => tf.depthwiseConv2d(x, w, 1, 'same', 'NHWC', 2), [1, 5, 5, 2], [2, 3, 2, 2]],
    ['dilated conv3d', (x, w) => tf.conv3d(x, w, 1, 'valid', 'NDHWC', 2), [1, 4, 3, 4, 2], [2, 2, 2, 2, 2]],
    [
      'conv3dTranspose',
      (x, w) => tf.conv3dTranspose(x, w, [1, 4, 4, 4, 2], 2, 'same'),
      [1, 2, 2, 2, 3],
      [3, 3, 3, 2, 3],
    ],
    ['matmul by a shared matrix', (a, b) => tf.matMul(a, b), [2, 3, 4], [4, 5]],
    ['matmul by a shared transposed matrix', (a, b) => tf.matMul(a, b, false, true), [2, 3, 4], [5, 4]],
    ['broadcast matmul', (a, b) => tf.matMul(a, b, true, false), [2, 1, 4, 3], [3, 4, 2]],
    ['broadcast matmul of transposes', (a, b) => tf.matMul(a, b, true, true), [4, 3], [2, 5, 4]],
    ['einsum', (a, b) => tf.einsum('bij, bjk -> kbi', a, b), [2, 3, 4], [2, 4, 5]],
    ['einsum with a lone axis', (a, b) => tf.einsum('ijk,j->i', a, b), [2, 3, 4], [3]],
    ['einsum to a scalar', (a) => tf.einsum('i,i->', a, a), [4]],
    ['einsum of one operand', (a) => tf.einsum('ijk->ki', a), [2, 3, 4]],
    ['gatherND', (x) => tf.gatherND(x, ints([0, 1, 2, 0, 0, 1, 1, 1], [2, 2, 2])), [3, 2, 2]],
    ['gatherND of one element', (x) => tf.gatherND(x, ints([2, 1])), [3, 2]],
    ['stridedSlice', (x) => tf.stridedSlice(x, [1, 5], [6, 0], [2, -3]), [7, 6]],
    ['stridedSlice with masks', (x) => tf.stridedSlice(x, [0, 0, -1], [0, 0, 0], [-2, 1, 1], 1, 1, 0, 2, 4), [5, 3, 2]],
    ['stridedSlice with an ellipsis', (x) => tf.stridedSlice(x, [0, 1], [0, 4], [1, 2], 0, 0, 1), [2, 3, 4]],
    ['tile of rank 5', (x) => x.tile([1, 2, 1, 2, 2]), [2, 1, 2, 2, 1]],
    ['batch norm of rank 5', normalize, [2, 2, 1, 2, 3], [3], [3], [3], [3]],
    ['batch norm along another axis', normalize, [2, 3, 2, 2], [3, 1, 1], [3, 1, 1], [3, 1, 1], [3, 1, 1]],
  ])('%s', (_, f, ...shapes) => expectSlopes(f, inputsOf(shapes)));
});

test('reductions and tiles make nothing large on the host, and record few kernels', async () => {
  const x = sample([10, 10]);
  const slope = () => tf.grad((y) => y.tile([10, 10]).mean(0).sum())(x);
  const write = vi.spyOn(tf.backend(), 'write');
  slope();
  expect(Math.max(...write.mock.calls.map(([values]) => values.length))).toBe(1);
  write.mockRestore();
  expect((await kernelsOf(slope)).length).toBeLessThan(20);
});

test('other backends keep the gradients that they had', () =>
  onStock(() => expect(() => gradientsOf((a) => tf.einsum('ij->j', a), [[2, 2]])).toThrow('not found for Einsum')));

test("a user's gradient wins", () => {
  tf.registerGradient({ kernelName: 'GatherNd', gradFunc: () => ({ params: () => tf.fill([2], 7) }) });
  expect(numbersOf(gradientsOf((x) => tf.gatherND(x, ints([1])), [[2]]))).toEqual([[7, 7]]);
});
