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

const CASES = [
  ['add', (x) => sn.add(x, t([10, 20, 30])), [2, 3], [11, 18, 33, 14, 25, 24]],
  ['sub', (x) => sn.sub(1, x), [2, 3], [0, 3, -2, -3, -4, 7]],
  ['div', (x) => sn.div(x, 2), [2, 3], [0.5, -1, 1.5, 2, 2.5, -3]],
  ['floorDiv', () => sn.floorDiv(ints([7, -7]), 2), [2], [3, -4]],
  ['pow', (x) => sn.pow(x, 2), [2, 3], [1, 4, 9, 16, 25, 36]],
  ['maximum and minimum', (x) => sn.minimum(sn.maximum(x, 0), 4), [2, 3], [1, 0, 3, 4, 4, 0]],
  ['clamp', (x) => sn.clamp(x, -2, 3), [2, 3], [1, -2, 3, 3, 3, -2]],
  ['where', (x) => sn.where(sn.greater(x, 3), 0, x), [2, 3], [1, -2, 3, 0, 0, -6]],
  [
    'comparisons',
    (x) =>
      sn.concat(
        [sn.equal, sn.notEqual, sn.less, sn.lessEqual, sn.greaterEqual].map((op) => sn.sum(op(x, 1), [0, 1], true)),
      ),
    [5, 1],
    [1, 5, 2, 3, 4],
  ],
  [
    'roots',
    () => sn.concat([sn.sqrt, sn.rsqrt, sn.square, sn.log, sn.exp, sn.neg].map((op) => op(sn.abs(t([-4]))))),
    [6],
    [2, 0.5, 16, Math.log(4), Math.exp(4), -4],
  ],
  [
    'activations',
    () => sn.concat([sn.sigmoid, sn.tanh, sn.silu, sn.hardSwish, sn.leakyRelu, sn.relu6].map((op) => op(t([-1])))),
    [6],
    [0.268941, -0.761594, -0.268941, -1 / 3, -0.01, 0],
  ],
  ['softmax', () => sn.softmax(t([[1000, 1001]])), [1, 2], [0.268941, 0.731059]],
  ['logSoftmax', () => sn.logSoftmax(t([[0], [200]]), 0), [2, 1], [-200, 0]],
  ['cast', (x) => sn.cast(sn.mul(x, 0.5), 'int32'), [2, 3], [0, -1, 1, 2, 2, -3]],
  ['sum', (x) => sn.sum(x, 0), [3], [5, 3, -3]],
  ['sum of bytes', () => sn.sum(t(new Uint8Array([200, 200]))), [], [400]],
  ['mean', (x) => sn.mean(x, -1, true), [2, 1], [2 / 3, 1]],
  ['max and min', (x) => sn.sub(sn.max(x), sn.min(x, 1)), [2], [7, 11]],
  ['argmax', (x) => sn.argmax(x), [], [4]],
  ['argmin', (x) => sn.argmin(x, 1), [2], [1, 2]],
  ['reshape and transpose', (x) => sn.reshape(sn.transpose(x), [1, -1]), [1, 6], [1, 4, -2, 5, 3, -6]],
  ['slice of rows', (x) => sn.slice(x, 0, -1), [1, 3], [4, 5, -6]],
  ['slice with a step', (x) => sn.slice(x, 1, 0, 99, 2), [2, 2], [1, 3, 4, -6]],
  ['empty slice', (x) => sn.slice(x, 0, 2, 1), [0, 3], []],
  [
    'pad',
    (x) =>
      sn.pad(
        x,
        [
          [0, 0],
          [1, 0],
        ],
        7,
      ),
    [2, 4],
    [7, 1, -2, 3, 7, 4, 5, -6],
  ],
  ['take', (x) => sn.take(x, [-1, 0], 1), [2, 2], [3, 1, -6, 4]],
  ['take by a computed index', (x) => sn.take(x, sn.argmax(x, 0)), [3, 3], [4, 5, -6, 4, 5, -6, 1, -2, 3]],
  ['linear', (x) => sn.linear(x, t([[1, 1, 1]]), t([10])), [2, 1], [12, 13]],
  ['maxPool2d', () => sn.maxPool2d(sn.neg(image()), 2, { padding: 1 }), [1, 1, 2, 2], [-1, -2, -4, -5]],
  ['avgPool2d', () => sn.avgPool2d(image(), 2, { padding: 1 }), [1, 1, 2, 2], [0.25, 1.25, 2.75, 7]],
  [
    'avgPool2d without the padding',
    () => sn.avgPool2d(image(), 2, { padding: 'same', countIncludePad: false }),
    [1, 1, 2, 2],
    [3, 4.5, 7.5, 9],
  ],
  [
    'batchNorm',
    (x) => sn.batchNorm(x, t([1, 0, 0]), t([4, 1, 9]), { weight: t([2, 1, 1]), bias: t([0, 1, 0]), epsilon: 0 }),
    [2, 3],
    [0, -1, 1, 3, 6, -2],
  ],
];

describe.each([
  ['recorded', (fn) => fn],
  ['compiled', sn.compile],
])('%s', (_, prepare) => {
  test.each(CASES)('%s', (_name, fn, shape, elements) => {
    const y = prepare(fn)(grid());
    expect(y.shape).toEqual(shape);
    expectClose(y, elements);
  });
});

function convolveByHand(x, weight, bias, { stride, padding, dilation, groups }, [, filters, rows, columns]) {
  const [[batch, channels, height, width], [, depth, tall, wide]] = [x.shape, weight.shape];
  const [pixels, taps, offsets] = [x, weight, bias].map(list);
  return Array.from({ length: batch * filters * rows * columns }, (_, at) => {
    const [column, row] = [at % columns, Math.floor(at / columns) % rows];
    const [k, n] = [Math.floor(at / columns / rows) % filters, Math.floor(at / columns / rows / filters)];
    let total = offsets[k];
    for (let tap = 0; tap < depth * tall * wide; tap++) {
      const channel = Math.floor(k / (filters / groups)) * depth + Math.floor(tap / tall / wide);
      const i = row * stride[0] + (Math.floor(tap / wide) % tall) * dilation[0] - padding[0][0];
      const j = column * stride[1] + (tap % wide) * dilation[1] - padding[1][0];
      if (i < 0 || i >= height || j < 0 || j >= width) continue;
      total += pixels[((n * channels + channel) * height + i) * width + j] * taps[k * depth * tall * wide + tap];
    }
    return total;
  });
}

test.each([1, 2, 4])('conv2d in %i groups follows its definition in both layouts', (groups) => {
  const [x, weight, bias] = [noise([2, 4, 7, 6]), noise([8, 4 / groups, 3, 2]), noise([8])];
  const options = {
    stride: [2, 1],
    padding: [
      [1, 0],
      [2, 1],
    ],
    dilation: [1, 2],
    groups,
    bias,
  };
  const y = sn.conv2d(x, weight, options);
  expect(y.shape).toEqual([2, 8, 3, 7]);
  expectClose(y, convolveByHand(x, weight, bias, options, y.shape));
  const last = (z) => sn.transpose(z, [0, 2, 3, 1]);
  expectClose(sn.conv2d(last(x), last(weight), { ...options, layout: 'channels-last' }), last(y));
});

test.each([
  [() => sn.add(grid(), t([1, 2])), 'add: shapes [2,3] and [2] do not broadcast'],
  [() => sn.add(grid(), ints([1])), 'add: the operands must have one dtype'],
  [() => sn.mul(ints([1]), 0.5), 'mul: int32 cannot hold 0.5'],
  [() => sn.div(ints([7]), 2), 'div: it takes floats'],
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
  [() => sn.batchNorm(grid(), t([1]), t([1])), 'batchNorm: the mean must be [3]'],
])('%s is rejected', (call, message) => {
  expect(call).toThrow(message);
});
