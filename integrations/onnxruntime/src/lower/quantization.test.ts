import { expect, it } from 'vitest';
import { fixed, floats, noise, tensor } from '../testing/models.js';
import { bytes, scalar, scales } from '../testing/quantized.js';
import { expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

const LAYOUTS = [
  [[], {}],
  [[1], {}],
  [[5], {}],
  [[4], { axis: -1 }],
  [[2, 3, 4], { axis: 1, block_size: 2 }],
];

it.for(['int8', 'uint8'].flatMap((type) => LAYOUTS.map((layout) => [type, ...layout])))(
  'quantises and dequantises %s with parameters of %j, %j',
  async ([type, dims, attributes]) => {
    const parameters = [scales(dims), bytes(type, dims)];
    await expectOpParity('QuantizeLinear', [noise([2, 5, 4], { low: -4, high: 4 }), ...parameters], attributes);
    await expectOpParity('DequantizeLinear', [bytes(type, [2, 5, 4]), ...parameters], attributes);
  },
);

it('rounds ties to even before it adds the zero point, and saturates', async () => {
  const x = floats([1, 3, 5, -1, -3, 1e9, -1e9]);
  const y = await runOp('QuantizeLinear', [x, fixed(scalar('float32', 2)), fixed(scalar('uint8', 11))]);
  expect(numbersOf(y)).toEqual([11, 13, 13, 11, 9, 255, 0]);
});

it('takes other widths, and no zero point', async () => {
  await expectOpParity('QuantizeLinear', [noise([9], { low: -900, high: 900 }), scales(), scalar('int16', -7)]);
  await expectOpParity('QuantizeLinear', [noise([9]), scales()]);
  await expectOpParity('DequantizeLinear', [tensor('int32', [2 ** 30, -5]), scales()]);
  await expectOpParity('DequantizeLinear', [bytes('int8', [9]), scalar('float16', 0.1)]);
});

it('names a scale of the wrong shape', () =>
  expect(runOp('DequantizeLinear', [bytes('int8', [2, 5]), scales([4])])).rejects.toThrow(/\[5\], not \[4\]/));

it.for([
  [-3, 5],
  [1, 2],
  [-2, -1],
  [0, 0],
])('DynamicQuantizeLinear covers %f to %f', ([low, high]) =>
  expectOpParity('DynamicQuantizeLinear', [noise([7, 30], { low, high })], {}, { outputs: ['y', 'scale', 'zero'] }),
);

it.for(['int8', 'uint8'])("com.microsoft's QLinear operators match on %s", async (type) => {
  const parameters = () => [fixed(scales()), fixed(bytes(type, []))];
  const operand = (dims) => [bytes(type, dims), ...parameters()];
  for (const op of ['QLinearAdd', 'QLinearMul']) {
    await expectOpParity(`${op}@com.microsoft`, [...operand([3, 8]), ...operand([8]), ...parameters()]);
  }
  for (const op of ['QLinearSigmoid', 'QLinearLeakyRelu', 'QLinearGlobalAveragePool']) {
    await expectOpParity(`${op}@com.microsoft`, [...operand([2, 3, 4, 5]), ...parameters()]);
  }
  const joined = [...parameters(), ...operand([2, 3]), ...operand([2, 4])];
  await expectOpParity('QLinearConcat@com.microsoft', joined, { axis: 1 });
});
