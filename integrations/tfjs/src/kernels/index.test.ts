import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { configure, stats } from '../index.js';
import { expectAsStock, expectClose, numbersOf, sample, weighed } from '../testing/training.js';
import { HOST_KERNELS } from './host.js';

const namesOn = (backend: string) => tf.getKernelsForBackend(backend).map(({ kernelName }) => kernelName);

test("the kernels are those of tfjs's cpu backend", () => {
  const ours = namesOn('sinter').filter((name) => !name.startsWith('Sinter'));
  expect(ours.sort()).toEqual(namesOn('cpu').sort());
  expect(ours).toHaveLength(172);
  expect(Object.keys(HOST_KERNELS)).toHaveLength(16);
});

const image = (shape: number[], seed = 1) => sample(shape, seed) as tf.Tensor4D;
const volume = (shape: number[], seed = 1) => sample(shape, seed) as tf.Tensor5D;
const integers = (shape: number[], low: number, high: number) => tf.randomUniformInt(shape, low, high, 3);
const parts = (z: tf.Tensor) => [tf.real(z), tf.imag(z)];

/** A result and its gradients. */
const differentiated = <T extends tf.Tensor>(f: (...xs: T[]) => tf.Tensor, ...xs: T[]) => [
  f(...xs),
  ...tf.grads((...args) => weighed(f(...(args as T[]))))(xs),
];

const warp = (method: 'nearest' | 'bilinear', fill: 'constant' | 'reflect' | 'wrap' | 'nearest') => () =>
  tf.image.transform(
    image([1, 5, 7, 2]),
    [[1.3, 0.4, -16.1, -0.6, 2.1, -3.2, 0.01, 0.02]],
    method,
    fill,
    0.5,
    [14, 30],
  );

/** What tfjs-core's own suite covers thinly: odd sizes, large ones, and rare attributes. */
const CASES: Record<string, () => tf.Tensor | tf.Tensor[]> = {
  'conv2d, strided': () =>
    differentiated((x, w) => tf.conv2d(x, w, [2, 3], 'same'), image([2, 8, 9, 3]), image([3, 2, 3, 5])),
  'conv2d, channels first': () =>
    differentiated((x, w) => tf.conv2d(x, w, 2, 'valid', 'NCHW'), image([2, 3, 8, 7]), image([3, 3, 3, 4])).slice(0, 2),
  'conv2d, rounded up': () => tf.conv2d(image([1, 8, 8, 2]), image([3, 3, 2, 2]), 2, 1, 'NHWC', 1, 'ceil'),
  'conv2d, an oblong filter with a numeric pad': () => tf.conv2d(image([1, 8, 8, 2]), image([4, 1, 2, 2]), 1, 1),
  'conv3d, where same padding is negative': () =>
    differentiated((x, w) => tf.conv3d(x, w, 3, 'same'), volume([1, 6, 5, 4, 2]), volume([1, 2, 1, 2, 3])),
  'depthwiseConv2d, multiplied': () =>
    differentiated((x, w) => tf.depthwiseConv2d(x, w, 2, 'same'), image([2, 7, 6, 3]), image([3, 3, 3, 2])),
  maxPool: () => differentiated((x) => tf.maxPool(x, 3, 2, 'same'), image([2, 8, 7, 3])),
  avgPool: () => differentiated((x) => tf.avgPool(x, [3, 2], 2, 'same'), image([2, 8, 7, 3])),
  maxPool3d: () => differentiated((x) => tf.maxPool3d(x, 2, 1, 'same'), volume([1, 4, 3, 3, 2]).round()),
  avgPool3d: () => differentiated((x) => tf.avgPool3d(x, 3, 2, 'same'), volume([1, 5, 4, 3, 2])),
  maxPoolWithArgmax: () => Object.values(tf.maxPoolWithArgmax(image([2, 7, 6, 3]), [3, 2], 2, 'same', true)),
  dilation2d: () =>
    differentiated((x, w) => tf.dilation2d(x, w as never, 1, 'same', 2), image([2, 6, 5, 2]), image([2, 3, 2], 2)),
  lrn: () => differentiated((x) => tf.localResponseNormalization(x, 2, 1.5, 0.7, 0.75), image([2, 2, 2, 9])),
  'resizeBilinear, up': () => differentiated((x) => tf.image.resizeBilinear(x, [11, 7], true), image([2, 4, 4, 3])),
  'resizeBilinear, half pixels': () => tf.image.resizeBilinear(image([1, 9, 5, 2]), [4, 13], false, true),
  'resizeNearestNeighbor, repeating': () =>
    differentiated((x) => tf.image.resizeNearestNeighbor(x, [8, 9]), image([1, 4, 3, 2])),
  'resizeNearestNeighbor, uneven': () =>
    differentiated((x) => tf.image.resizeNearestNeighbor(x, [7, 5], true), image([1, 4, 9, 2])),
  cropAndResize: () =>
    tf.image.cropAndResize(
      image([2, 31, 17, 3]),
      [
        [0, 0, 1, 1],
        [0.9, -0.2, 0.1, 0.7],
        [0, 0, 1, 1],
      ],
      [1, 0, 2],
      [9, 5],
      'bilinear',
      7,
    ),
  rotateWithOffset: () => tf.image.rotateWithOffset(image([2, 9, 12, 4]), 0.6, [1, 2, 3], [0.3, 0.6]),
  'transform, constant': warp('bilinear', 'constant'),
  'transform, reflect': warp('bilinear', 'reflect'),
  'transform, wrap': warp('nearest', 'wrap'),
  'transform, nearest': warp('bilinear', 'nearest'),
  'topk of 200,000': () => Object.values(tf.topk(sample([200_000]), 50)),
  searchSorted: () =>
    tf.searchSorted(sample([3, 1000]).abs().round().cumsum(1), sample([3, 50], 2).mul(600).round(), 'right'),
  'gather, batched': () => tf.gather(sample([3, 2, 7, 4]), integers([3, 5], 0, 7), 2, 1),
  'gather, with its gradient': () => differentiated((x) => tf.gather(x, integers([2000], 0, 50)), sample([50, 3])),
  tensorScatterUpdate: () => tf.tensorScatterUpdate(sample([9, 9, 2]), integers([1500, 2], 0, 8), sample([1500, 2], 2)),
  denseBincount: () => tf.denseBincount(integers([3, 900], 0, 12) as tf.Tensor2D, sample([3, 900]) as tf.Tensor2D, 10),
  'stridedSlice, backwards': () => tf.stridedSlice(sample([5, 6, 7]), [4, 1, -1], [0, 2, 0], [-2, 1, -3], 0, 4),
  einsum: () => tf.einsum('bhqd,bhkd->bhqk', sample([2, 3, 4, 5]), sample([2, 3, 6, 5], 2)),
  'fft of 1,024': () => parts(tf.fft(tf.complex(sample([2, 1024]), sample([2, 1024], 2)))),
  'ifft of 131': () => parts(tf.ifft(tf.complex(sample([2, 131]), sample([2, 131], 2)))),
  'integer division': () => [tf.floorDiv, tf.mod].map((op) => op(integers([2000], -50, 50), tf.scalar(-7, 'int32'))),
};

test.each(Object.keys(CASES))('%s matches the cpu backend, and stays on the device', async (name) => {
  await expectAsStock(() => numbersOf([CASES[name]()].flat()));
  expect(stats()?.fallbacks).toEqual({});
});

describe('where the cpu backend has no answer, or a wrong one', () => {
  const run = (kernel: string, inputs: Record<string, tf.Tensor>, attrs: object) =>
    tf.engine().runKernel(kernel, inputs, attrs as tf.NamedAttrMap) as tf.Tensor;
  const dot = (a: tf.Tensor, b: tf.Tensor) => numbersOf([a.mul(b).sum()]);

  test('a grouped convolution is one convolution for each group', () => {
    const [x, filter] = [image([2, 6, 6, 6]), image([3, 3, 2, 9])];
    const filters = tf.split(filter, 3, 3) as tf.Tensor4D[];
    const groups = (tf.split(x, 3, 3) as tf.Tensor4D[]).map((part, i) => tf.conv2d(part, filters[i], 1, 'same'));
    const y = run('Conv2D', { x, filter }, { strides: 1, pad: 'same', dataFormat: 'NHWC', dilations: 1 });
    expectClose(numbersOf([y]), numbersOf([tf.concat(groups, 3)]));
  });

  test.each([
    ['Conv2D', '', [2, 7, 8, 6], [3, 2, 2, 9]],
    ['Conv3D', 'V2', [1, 5, 6, 7, 2], [2, 3, 2, 2, 3]],
    ['DepthwiseConv2dNative', '', [2, 7, 8, 3], [3, 2, 3, 2]],
  ])('the gradients of a dilated %s are its transposes', (kernel, suffix, inputShape, filterShape) => {
    const [x, filter] = [sample(inputShape), sample(filterShape, 2)];
    const attrs = { strides: 1, pad: 'same', dilations: 2, inputShape, filterShape };
    const y = run(kernel, { x, filter }, attrs);
    const dy = sample(y.shape, 3);
    expectClose(dot(run(`${kernel}BackpropInput${suffix}`, { dy, filter }, attrs), x), dot(y, dy));
    expectClose(dot(run(`${kernel}BackpropFilter${suffix}`, { x, dy }, attrs), filter), dot(y, dy));
  });

  test.each([tf.image.resizeBilinear, tf.image.resizeNearestNeighbor])(
    'a resize of a batch by half pixels has its true gradient',
    (resize) => {
      const [x, dy] = [image([2, 4, 6, 2]), image([2, 7, 5, 2], 2)];
      const f = (input: tf.Tensor) => resize(input as tf.Tensor4D, [7, 5], false, true);
      expectClose(dot(tf.grad(f)(x, dy), x), dot(f(x), dy));
    },
  );

  test('a strided slice may drop an axis in the middle', () => {
    const x = tf.range(0, 1000).reshape([10, 10, 10]);
    const y = tf.stridedSlice(x, [4, 1, 6], [0, 2, 0], [-2, 1, -3], 0, 4, 0, 0, 2);
    expect(y.arraySync()).toEqual([
      [416, 413, 410],
      [216, 213, 210],
    ]);
  });

  test('transform treats every image of a batch', () => {
    const shifts = [
      [1, 0, 1, 0, 1, 0, 0, 0],
      [1, 0, -1, 0, 1, 0, 0, 0],
    ];
    const shifted = tf.image.transform(tf.tensor4d([1, 2, 3, 4], [2, 1, 2, 1]), shifts);
    expect([...shifted.dataSync()]).toEqual([2, 0, 0, 3]);
  });

  test('multinomial draws each row on its own, and a seed repeats', () => {
    const draw = (seed: number) => tf.multinomial(tf.zeros([2, 100]) as tf.Tensor2D, 20, seed).arraySync();
    expect(draw(1)[0]).not.toEqual(draw(1)[1]);
    expect(draw(1)).toEqual(draw(1));
    expect(draw(2)).not.toEqual(draw(1));
  });
});

test.each([
  ['tf32', 5e-3],
  ['fp16', 1e-2],
  ['bf16', 5e-2],
] as const)('%s changes products a little, and the FFT not at all', (precision, tolerance) => {
  const work = () => numbersOf([CASES['conv2d, rounded up'](), CASES['fft of 1,024']()].flat());
  const [product, ...spectrum] = work();
  configure({ precision });
  try {
    const [roughProduct, ...sameSpectrum] = work();
    expectClose([roughProduct], [product], tolerance);
    expectClose(sameSpectrum, spectrum, 1e-6);
  } finally {
    configure({ precision: 'fp32' });
  }
});
