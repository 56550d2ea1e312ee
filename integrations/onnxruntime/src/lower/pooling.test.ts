import { describe, expect, it } from 'vitest';
import { floats, noise } from '../testing/models.js';
import { expectNumbers, expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

const WINDOWS = [
  ['1D', [2, 3, 9], { kernel_shape: [3], strides: [2] }],
  ['2D with uneven pads', [2, 3, 7, 6], { kernel_shape: [3, 2], pads: [0, 1, 2, 0], strides: [2, 1] }],
  ['3D', [1, 2, 4, 5, 4], { kernel_shape: [2, 3, 2], strides: [2, 2, 2], pads: [1, 1, 0, 0, 1, 1] }],
  ['ceil_mode', [1, 2, 6, 8], { kernel_shape: [3, 3], strides: [2, 2], ceil_mode: 1 }],
  ['dilated', [1, 2, 8, 8], { kernel_shape: [2, 3], dilations: [2, 2] }],
  ['SAME_UPPER', [1, 2, 6, 7], { kernel_shape: [3, 2], strides: [2, 1], auto_pad: 'SAME_UPPER' }],
  ['SAME_LOWER', [1, 2, 6, 7], { kernel_shape: [3, 2], strides: [2, 1], auto_pad: 'SAME_LOWER' }],
  ['no window begins in the pad', [1, 1, 5], { kernel_shape: [2], strides: [2], pads: [1, 1], ceil_mode: 1 }],
];

describe.for(['MaxPool', 'AveragePool'])('%s', (op) => {
  it.for(WINDOWS)('matches: %s', ([, x, attributes]) => expectOpParity(op, [noise(x)], attributes, { opset: 22 }));
});

it.for(WINDOWS)('AveragePool with count_include_pad matches: %s', ([, x, attributes]) =>
  expectOpParity('AveragePool', [noise(x)], { ...attributes, count_include_pad: 1 }, { opset: 22 }),
);

it.for(['GlobalAveragePool', 'GlobalMaxPool'])('%s matches', async (op) => {
  for (const shape of [
    [2, 3, 5],
    [2, 3, 4, 5],
    [1, 2, 3, 2, 3],
  ])
    await expectOpParity(op, [noise(shape)]);
});

it('counts the pads in an average, but not what ceil_mode adds', async () => {
  const attributes = { kernel_shape: [7], strides: [3], pads: [0, 3], ceil_mode: 1, count_include_pad: 1 };
  const y = await runOp('AveragePool', [floats([1, 2, 3, 4, 5, 6, 7, 8, 9], [1, 1, 9])], attributes);
  expectNumbers(numbersOf(y), [4, 39 / 7, 4]);
});

it('never lets padding win a maximum', async () => {
  const x = floats(new Array(4).fill(Number.NEGATIVE_INFINITY), [1, 1, 2, 2]);
  const y = await runOp('MaxPool', [x], { kernel_shape: [2, 2], pads: [1, 1, 0, 0] });
  expect(numbersOf(y)).toEqual(numbersOf(x));
});

it.for([0, 1])('never gives the index of padding that ties, with storage_order %i', (order) => {
  const attributes = { kernel_shape: [2, 3], pads: [1, 2, 1, 0], storage_order: order };
  const x = noise([2, 2, 3, 4], { low: 0, high: 1.3, type: 'uint8' });
  return expectOpParity('MaxPool', [x], attributes, { outputs: ['y', 'at'] });
});
