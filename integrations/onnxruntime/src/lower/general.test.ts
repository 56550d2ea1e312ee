// `expectOpParity` runs every rule's general program. These are the sizes that it cannot vary: those beside a pinned one,
// and those that come as elements.

import { expect, it } from 'vitest';
import { fixed, floats, longs, noise, single, tensor } from '../testing/models.js';
import { AS_WRITTEN, expectPrograms, pinsOf } from '../testing/sessions.js';

const weights = new Map();
/** A constant that is the same in each run. */
const weight = (...dims) => weights.get(dims.join()) ?? weights.set(dims.join(), fixed(noise(dims))).get(dims.join());
const bytes = (...dims) => noise(dims, { low: 0, high: 100, type: 'uint8' });
const ints = (values, dims) => tensor('int32', values, dims);
const scalar = (value) => longs([value], []);
const image = (b, n) => noise([b, 2, n + 2, 2 * n + 3]);
const filters = fixed(bytes(3, 2, 3, 3));
const WINDOW = { kernel_shape: [3, 3], strides: [2, 2] };
const CACHED = { outputs: ['y', 'k', 'v'] };

/** Pairs of a batch and a length. */
const SIZES = [
  [2, 5],
  [1, 1],
  [3, 2],
  [1, 8],
  [4, 3],
];

const CASES = [
  ['Conv', (b, n) => [image(b, n), weight(3, 2, 3, 3)], { strides: [2, 3], auto_pad: 'SAME_UPPER' }],
  ['Conv', (b, n) => [image(b, n), weight(3, 2, 1, 1)], { strides: [2, 3], auto_pad: 'SAME_LOWER' }],
  ['ConvTranspose', (b, n) => [image(b, n), weight(2, 3, 3, 3)], { strides: [2, 2], auto_pad: 'SAME_UPPER' }],
  [
    'ConvTranspose',
    (b, n) => [image(b, n), weight(2, 3, 3, 3)],
    { strides: [2, 3], pads: [1, 0, 0, 1], output_padding: [1, 2] },
  ],
  [
    'ConvInteger',
    (b, n) => [bytes(b, 2, n + 2, n + 3), filters, fixed(tensor('uint8', [9], []))],
    { strides: [2, 2], auto_pad: 'SAME_UPPER' },
  ],
  ['MaxPool', (b, n) => [image(b, n)], { ...WINDOW, ceil_mode: 1 }, { outputs: ['y', 'indices'] }],
  ['MaxPool', (b, n) => [image(b, n)], { kernel_shape: [2, 2], strides: [3, 3], pads: [1, 0, 1, 1], ceil_mode: 1 }],
  ['AveragePool', (b, n) => [image(b, n)], { ...WINDOW, pads: [1, 1, 1, 1], ceil_mode: 1, count_include_pad: 1 }],
  ['AveragePool', (b, n) => [image(b, n)], { ...WINDOW, auto_pad: 'SAME_LOWER' }],
  ['Resize', (b, n) => [image(b, n), undefined, fixed(floats([1, 1, 2, 0.7]))], {}],
  ['Range', (b, n) => [scalar(b), scalar(b + n), scalar(b)], {}],
  ['Range', (b, n) => [floats([b / 4], []), floats([n + 1.5], []), floats([0.25 * b], [])], {}],
  ['Slice', (b, n) => [noise([b, 9]), longs([n]), fixed(longs([-99])), fixed(longs([1])), fixed(longs([-2]))], {}],
  ['Split', (b, n) => [noise([b + n, 2]), longs([b, n])], {}, { outputs: ['y', 'rest'] }],
  ['CenterCropPad', (b, n) => [noise([n, 4]), longs([b + 1, n])], {}],
  ['Tile', (b, n) => [noise([n, 2]), longs([b, n])], {}],
  ['TopK', (b, n) => [noise([b, n + 3]), longs([b])], {}, { outputs: ['y', 'indices'] }],
  ['OneHot', (b, n) => [longs(new Array(b).fill(-1)), scalar(n), fixed(floats([0, 1]))], {}],
  ['CumSum', (b, n) => [noise([b, n]), fixed(scalar(1))], { exclusive: 1, reverse: 1 }],
  ['Einsum', (b, n) => [noise([b, n, n]), noise([b, n, 3])], { equation: 'bii,bij->bj' }],
  ['AffineGrid', (b, n) => [noise([b, 2, 3]), longs([b, 1, n + 1, 3])], {}],
  ['HannWindow', (_, n) => [scalar(n + 1)], {}],
  ['STFT', (b, n) => [noise([b, 8 + 3 * n, 1]), fixed(scalar(4)), weight(8)], {}],
  ['GRU', (b) => [noise([4, b, 3]), weight(1, 6, 3), weight(1, 6, 2)], { hidden_size: 2 }],
  ['RotaryEmbedding@com.microsoft', (b, n) => [noise([b, n, 16]), fixed(longs([3])), weight(20, 4), weight(20, 4)], {}],
  [
    'Attention',
    (b, n) => [
      noise([b, 4, n, 8]),
      noise([b, 2, n, 8]),
      noise([b, 2, n, 8]),
      noise([n, n + b]),
      noise([b, 2, b, 8]),
      noise([b, 2, b, 8]),
    ],
    { is_causal: 1 },
    { ...CACHED, opset: 23 },
  ],
  [
    'Attention@com.microsoft',
    (b, n) => [noise([b, n, 6]), weight(6, 24), weight(24), ints(new Array(b).fill(n))],
    { num_heads: 2 },
  ],
  [
    'MultiHeadAttention@com.microsoft',
    (b, n) => [
      ...[0, 1, 2].map(() => noise([b, n, 8])),
      undefined,
      undefined,
      undefined,
      noise([b, 2, b, 4]),
      noise([b, 2, b, 4]),
    ],
    { num_heads: 2, unidirectional: 1 },
    CACHED,
  ],
  [
    'GroupQueryAttention@com.microsoft',
    (b, n) => [
      noise([b, 1, 64]),
      undefined,
      undefined,
      noise([b, 1, 12, 16]),
      noise([b, 1, 12, 16]),
      ints(new Array(b).fill(n)),
      ints([n + 1], []),
    ],
    { num_heads: 2, kv_num_heads: 1, local_window_size: 3 },
    CACHED,
  ],
];

it.for(CASES)('%s needs one program, and pins nothing: case %#', async ([op, operandsOf, attributes, options]) => {
  const runs = SIZES.map((sizes) => single(op, operandsOf(...sizes), attributes, options).feeds);
  const varies = (name, axis) => runs.some((feeds) => feeds[name].dims[axis] !== runs[0][name].dims[axis]);
  // A model with no open axis is taken to be fixed until it meets a second set of numbers.
  const isOpen = Object.entries(runs[0]).some(([name, { dims }]) => dims.some((_, axis) => varies(name, axis)));
  const declare = (name, { dims }) => dims.map((size, axis) => (varies(name, axis) ? `${name}_axis${axis}` : size));
  const { model } = single(op, operandsOf(...SIZES[0]), attributes, { ...options, declare });
  expect(pinsOf(await expectPrograms(isOpen ? 1 : 2, model, runs, { strict: true }, AS_WRITTEN))).toEqual([]);
});
