import { beforeAll, describe, expect, test } from 'vitest';
import * as sn from '../index.js';
import { expectClose, list, noise } from '../testing/values.js';

beforeAll(() => void sn.configure({ precision: 'fp32' }));

const t = sn.tensor;
const ints = (data) => t(data, { dtype: 'int32' });
const grid = () =>
  t([
    [1, -2, 3],
    [4, 5, -6],
  ]);
const image = () => t([1, 2, 3, 4, 5, 6, 7, 8, 9], [1, 1, 3, 3]);

const bf16 = (shape) => sn.cast(noise(shape), 'bfloat16');
const opsOf = (work) => sn.explain(work).map(({ ops }) => ops);

test('the dtypes of integer results', () => {
  const bytes = t(new Int8Array([100, 100]));
  const results = [sn.matmul(bytes, bytes), sn.sum(bytes), sn.cumsum(bytes, 0), sn.add(bytes, bytes), sn.arange(2)];
  expect(results.map((y) => [y.dtype, ...list(y)])).toEqual([
    ['int32', 20_000],
    ['int32', 200],
    ['int32', 100, 200],
    ['int8', -56, -56],
    ['int32', 0, 1],
  ]);
});

test('of the updates that name one place, the last wins and takes the gradient', () => {
  const put = (updates) => sn.scatter(sn.zeros([2]), ints([1, -1, 0]), updates);
  expect([put(t([5, 6, 7])), sn.grad((u) => sn.sum(put(u)))(t([5, 6, 7]))].map(list)).toEqual([
    [7, 6],
    [0, 1, 1],
  ]);
});

test('attention drops the same weights in both directions', () => {
  const [q, k] = [noise([1, 2, 8, 4]), noise([1, 1, 8, 4])];
  const values = sn.reshape(sn.eye(8), [1, 1, 8, 8]);
  const dy = noise([1, 2, 8, 8]);
  const gradientsOf = (attend) => sn.valueAndGrad((given) => sn.sum(sn.mul(attend(...given), dy)))([q, k, values]);
  const dropping = (...given) => {
    sn.random.seed(1);
    return sn.attention(...given, { dropout: 0.5 });
  };
  const kept = sn.mul(sn.cast(sn.greater(dropping(q, k, values), 0), 'float32'), 2);
  expect(new Set(list(kept))).toEqual(new Set([0, 2]));
  const byHand = (a, b, c) => sn.matmul(sn.mul(sn.softmax(sn.div(sn.matmul(a, b, { transposeB: true }), 2)), kept), c);
  const [actual, expected] = [dropping, byHand].map((attend) => gradientsOf(attend).flat());
  for (const [i, y] of actual.entries()) expectClose(y, expected[i]);
});

describe('under autocast', () => {
  const mixed = (work) => sn.autocast('bf16', work);

  test('matmuls and activations are 16-bit, and sums, losses and what meets float32 are not', () => {
    const [x, w, heads] = [noise([2, 4]), noise([4, 4]), noise([1, 1, 2, 4])];
    const results = mixed(() => {
      const h = sn.linear(x, w, noise([4]));
      return {
        bfloat16: [
          h,
          sn.einsum('ij,jk', x, w),
          sn.conv2d(heads, noise([1, 1, 1, 1]), { bias: noise([1]) }),
          sn.attention(heads, heads, heads, { mask: noise([2, 2]) }),
          sn.softmax(sn.gelu(sn.layerNorm(h, { weight: noise([4]) }))),
          sn.batchNormTraining(h, { weight: noise([4]) }).output,
          sn.mul(h, 2),
        ],
        float32: [sn.add(h, x), sn.concat([h, x]), sn.mean(h), sn.crossEntropy(h, ints([0, 1])), sn.mseLoss(h, x)],
        float64: [sn.matmul(sn.cast(x, 'float64'), sn.cast(w, 'float64'))],
        int32: [sn.matmul(ints([1]), ints([1]))],
      };
    });
    for (const [dtype, ys] of Object.entries(results)) expect(ys.map((y) => y.dtype)).toEqual(ys.map(() => dtype));
    expect(() => sn.add(bf16([2]), noise([2]))).toThrow('one dtype');
  });

  test('gradients are float32, and near those of full precision', () => {
    const x = noise([8, 16]);
    const loss = ([w, scale]) => sn.mean(sn.square(sn.add(sn.layerNorm(sn.linear(x, w), { weight: scale }), x)));
    const params = [noise([16, 16]), noise([16])];
    const exact = sn.grad(loss)(params);
    for (const [i, gradient] of mixed(() => sn.grad(loss)(params)).entries()) {
      expect(gradient.dtype).toBe('float32');
      expect(list(gradient)).not.toEqual(list(exact[i]));
      expectClose(gradient, exact[i], 2e-3);
    }
  });
});

describe('the steps of a gradient', () => {
  test('no activation is transposed in a channels-first residual block', () => {
    const normed = (x, w) => sn.batchNormTraining(sn.conv2d(x, w, { padding: 1 })).output;
    const loss = ([first, second], x) => {
      const h = sn.maxPool2d(sn.relu(normed(x, first)), 2);
      return sn.sum(sn.square(sn.globalAvgPool(sn.relu(sn.add(normed(h, second), h)))));
    };
    const steps = sn.compile(sn.grad(loss)).explain([noise([8, 8, 3, 3]), noise([8, 8, 3, 3])], noise([5, 8, 12, 12]));
    const moved = steps.filter(({ ops, shapes }) => ops.includes('transpose') && shapes.includes('[5,'));
    expect(moved.map(({ shapes }) => shapes)).toEqual(['float32[5,8,12,12] -> float32[5,12,12,8]']);
  });

  test('an embedding scatters, and multiplies nothing', () => {
    const [table, rows] = [noise([50, 4]), ints([1, 7, 1])];
    const ops = opsOf(() => sn.grad((w) => sn.sum(sn.square(sn.embedding(rows, w))))(table));
    expect(ops.filter((op) => /scatter|matmul/.test(op))).toEqual(['scatter']);
  });

  test('the bias and the ReLU stay in the product, which runs once', () => {
    const [x, params] = [noise([4, 8]), [noise([8, 8]), noise([8])]];
    const ops = opsOf(() => sn.valueAndGrad(([w, b]) => sn.sum(sn.square(sn.relu(sn.linear(x, w, b)))))(params));
    expect(ops.filter((op) => op.includes('matmul'))).toEqual(['matmul+bias+relu', 'matmul']);
  });
});

const layer = (inputs = 3) => ({ weightIh: sn.ones([8, inputs]), weightHh: sn.ones([8, 2]) });
const steps = () => sn.ones([4, 1, 3]);

test.each([
  [() => sn.add(grid(), t([1, 2])), 'add: shapes [2,3] and [2] do not broadcast'],
  [() => sn.add(grid(), sn.ones([1], 'float64')), 'add: the operands must have one dtype'],
  [() => sn.mul(ints([1]), 2 ** 31), 'mul: int32 cannot hold 2147483648'],
  [() => sn.mean(ints([7])), 'mean: it takes floats'],
  [() => sn.relu([1]), 'relu: it takes a tensor, not an Array'],
  [() => sn.softmax(grid(), 2), 'softmax: axis 2 does not exist in a tensor of rank 2'],
  [() => sn.sum(grid(), { axis: 1 }), 'sum: the axes must be an array'],
  [() => sn.take(grid(), t([0])), 'take: indices must be int32 or int64'],
  [() => sn.linear(grid(), grid(), t([1])), 'linear: the weight [2,3] needs a bias of [2], not [1]'],
  [
    () => sn.conv2d(image(), sn.ones([2, 3, 1, 1])),
    'conv2d: the filter takes 3 input channels but the input has 1 (input [1,1,3,3], filter [2,3,1,1], channels-first)',
  ],
  [() => sn.conv2d(image(), image(), { strides: 2 }), "conv2d: there is no option 'strides'"],
  [() => sn.conv2d(image(), image(), t([1])), 'conv2d: the options must be an object'],
  [() => sn.conv2d(image(), image(), { layout: 'NCHW' }), 'conv2d: the layout must be'],
  [() => sn.maxPool2d(image(), 4), 'maxPool2d: the window spans [4,4]'],
  [() => sn.conv3d(image(), image()), 'conv3d: the input must have 5 axes'],
  [() => sn.conv2d(image(), image(), { stride: [1, 1, 1] }), 'the stride must be one number, or one for each of 2'],
  [() => sn.conv2d(image(), image(), { algorithm: 'quick' }), 'conv2d: algorithm'],
  [() => sn.convTranspose2d(image(), image(), { outputPadding: 1 }), 'less than the stride [1,1]'],
  [() => sn.convTranspose2d(image(), image(), { padding: 3 }), 'the padding leaves a result of [-1,-1]'],
  [() => sn.avgPool2d(image(), 2, { ceilMode: 1 }), 'avgPool2d: ceilMode must be true or false'],
  [() => sn.adaptiveAvgPool(image(), 0), 'adaptiveAvgPool: the size must be a whole number, one or more'],
  [() => sn.layerNorm(grid(), { weight: t([1, 2]) }), 'layerNorm: the weight must be [3], the end of [2,3], not [2]'],
  [() => sn.layerNorm(grid(), [3]), 'layerNorm: the options must be an object'],
  [() => sn.groupNorm(grid(), 2), 'groupNorm: 3 channels do not split into 2 groups'],
  [() => sn.crossEntropy(grid(), ints([0, 3])), 'crossEntropy: a target is not one of 3 classes'],
  [() => sn.crossEntropy(grid(), t([0, 1])), 'class indices must be int32 or int64'],
  [() => sn.crossEntropy(grid(), ints([0])), 'crossEntropy: the targets [1] must have every axis of [2,3] but axis 1'],
  [() => sn.mseLoss(grid(), t([1, 2, 3])), 'mseLoss: the input [2,3] and the target [3] must have one shape'],
  [() => sn.l1Loss(grid(), grid(), { reduction: 'avg' }), "l1Loss: the reduction must be one of 'mean'"],
  [() => sn.embedding(ints([-1]), grid()), 'embedding: an index is out of range for 2 rows'],
  [() => sn.gather(grid(), ints([[3]]), 1), 'gather: an index is out of range'],
  [() => sn.oneHot(ints([2]), 2), 'oneHot: an index is not one of 2 classes'],
  [() => sn.split(grid(), [1, 1], 1), 'split: the lengths [1,1] do not add up'],
  [() => sn.split(grid(), [3, -1]), 'split: '],
  [() => sn.topk(grid(), 4), 'topk: [2,3] has no 4 largest'],
  [() => sn.arange(0, 300, { dtype: 'uint8' }), 'arange: uint8 cannot hold 299'],
  [() => sn.clamp(1, 0, 2), 'clamp: it takes a tensor'],
  [() => sn.logicalAnd(grid(), grid()), 'logicalAnd: it takes bool'],
  [() => sn.matmul(t(new Int8Array(1)), ints([1])), 'matmul: the operands must have one dtype, not int8 and int32'],
  [() => sn.attention(grid(), grid(), grid()), 'attention: each operand must be [batch, heads, length, headDim]'],
  [() => sn.attention(image(), image(), image(), { mask: ints([1]) }), 'the mask must be bool or floats'],
  [() => sn.attention(image(), image(), image(), { mask: t([1, 2]) }), '[2] does not broadcast to [1,1,3,3]'],
  [() => sn.lstm(steps(), [layer(), layer()]), 'lstm: weights[1].weightIh must be float32[8,2], not float32[8,3]'],
  [() => sn.lstm(steps(), [layer()], { bidirectional: true }), 'lstm: it takes an array with 2 set(s) of weights'],
  [() => sn.lstm(steps(), [layer()], { lengths: [5] }), 'lstm: a length is not from 0 to 4'],
  [() => sn.gru(steps(), [layer()]), 'gru: weights[0].weightIh must be float32[6,3]'],
  [() => sn.batchNorm(grid(), t([1]), t([1])), 'batchNorm: the mean must be [3]'],
])('%s is rejected', (call, message) => {
  expect(call).toThrow(message);
});
