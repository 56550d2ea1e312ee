import { expect, it } from 'vitest';
import { traverse } from '../graph.js';
import { unpackBits } from '../primitives/block-quantized.js';
import { integerConv, integerMatmul } from './quantization.js';
import { known, numbersIn } from './testing/known-values.js';

it('keeps the product in int8, with the zero points outside it', () => {
  const a = { data: known([255, 0, 7, 200], [2, 2], 'uint8'), zero: known([3, 250], [2, 1], 'uint8') };
  const b = { data: known([-128, 127, 5, -9], [2, 2], 'int8'), zero: known([127, -128], [2], 'int8') };
  const y = integerMatmul(a, b);
  expect(numbersIn(y)).toEqual([
    252 * -255 + 3 * 122,
    252 * 255 - 3 * 119,
    243 * 255 + 50 * 122,
    -243 * 255 - 50 * 119,
  ]);
  const [product] = traverse([y]).filter(({ op }) => op.kind === 'matmul');
  const source = (x) => (x.op.kind === 'reshape' ? source(x.inputs[0]) : [x.op.kind, x.inputs[0].dtype]);
  expect(product.inputs.map(source)).toEqual([
    ['cast', 'int8'],
    ['cast', 'int8'],
  ]);
});

it('pads a convolution with the zero point', () => {
  const x = { data: known([11, 12], [1, 2, 1], 'uint8'), zero: known([10], [], 'uint8') };
  const filter = { data: known([1, 2, 5, 6], [2, 2, 1], 'int8'), zero: known([0, 4], [2], 'int8') };
  expect(numbersIn(integerConv(x, filter, { pads: [[1, 1]] }))).toEqual([2, 2, 5, 5, 2, 2]);
});

it('unpacks the lowest field first', () => {
  expect(numbersIn(unpackBits(known([0x21, 0xf0], [2], 'uint8'), 4))).toEqual([1, 2, 0, 15]);
});
