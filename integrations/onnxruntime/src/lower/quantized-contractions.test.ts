import { expect, it } from 'vitest';
import { fixed, noise, tensor } from '../testing/models.js';
import { bytes, scalar, scales } from '../testing/quantized.js';
import { expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

// Without VNNI, the CPU provider's uint8 × int8 kernel saturates sums of pairs at 16 bits. Seven-bit weights cannot.
const weights = (type, dims) => (type === 'int8' ? noise(dims, { low: -64, high: 64, type }) : bytes(type, dims));

const TYPES = [
  ['uint8', 'uint8'],
  ['uint8', 'int8'],
  ['int8', 'int8'],
];

it.for(TYPES)('MatMulInteger matches on %s × %s', async ([left, right]) => {
  const [a, b] = [bytes(left, [2, 5, 33]), weights(right, [33, 7])];
  await expectOpParity('MatMulInteger', [a, b]);
  await expectOpParity('MatMulInteger', [a, fixed(b), bytes(left, []), fixed(weights(right, [7]))]);
  await expectOpParity('MatMulInteger', [a, weights(right, [2, 33, 4]), bytes(left, [1]), weights(right, [])]);
  await expectOpParity('MatMulInteger', [bytes(left, [33]), b, bytes(left, [])]);
  await expectOpParity('MatMulInteger', [a, weights(right, [33]), bytes(left, [])]);
});

it("is exact beyond a float's range, with a zero point for each row", async () => {
  const depth = 4099;
  const a = tensor('uint8', new Array(2 * depth).fill(255), [2, depth]);
  const b = tensor('int8', new Array(depth).fill(-128), [depth, 1]);
  const y = await runOp('MatMulInteger', [a, b, tensor('uint8', [0, 2]), scalar('int8', 127)]);
  expect(numbersOf(y)).toEqual([-255 * 255 * depth, -253 * 255 * depth]);
});

it.for(TYPES)('the products with scales match on %s × %s', async ([left, right]) => {
  const [a, aScale, aZero] = [bytes(left, [5, 16]), scales(), bytes(left, [])];
  const [b, bScale, bZero] = [weights(right, [16, 7]), scales([7]), weights(right, [7])];
  const [operands, result] = [
    [a, aScale, aZero, b, bScale, bZero],
    [scalar('float32', 0.7), bytes(left, [])],
  ];
  await expectOpParity('QLinearMatMul', [...operands, ...result]);
  const bias = noise([7], { low: -999, high: 999, type: 'int32' });
  await expectOpParity('QGemm@com.microsoft', [...operands, bias, ...result]);
  const transposed = operands.with(3, weights(right, [7, 16]));
  await expectOpParity('QGemm@com.microsoft', [...transposed, bias], { transB: 1, alpha: 0.5 });
  await expectOpParity('MatMulIntegerToFloat@com.microsoft', [a, b, aScale, bScale, aZero, bZero, noise([7])]);
  await expectOpParity('DynamicQuantizeMatMul@com.microsoft', [noise([5, 16]), b, bScale, bZero, noise([7])]);
});

it.for([
  [[2, 3, 7, 6], [4, 3, 3, 3], {}],
  [[2, 4, 7, 6], [6, 2, 3, 2], { group: 2, pads: [1, 0, 2, 1], strides: [2, 1] }],
  [[1, 4, 9], [4, 1, 3], { group: 4, dilations: [2], pads: [2, 2] }],
  [[1, 2, 4, 5, 4], [3, 2, 2, 2, 2], { auto_pad: 'SAME_UPPER' }],
])('convolves %j by %j, %j', async ([input, filter, attributes]) => {
  const [x, xZero, filters] = [bytes('uint8', input), bytes('uint8', []), filter.slice(0, 1)];
  await expectOpParity('ConvInteger', [x, bytes('uint8', filter), xZero, bytes('uint8', [])], attributes);
  await expectOpParity('ConvInteger', [x, fixed(bytes('uint8', filter))], attributes);
  const constants = [weights('int8', filter), scales(filters), scalar('int8', 0), scalar('float32', 0.3)];
  const bias = noise(filters, { low: -999, high: 999, type: 'int32' });
  const operands = [x, scales(), xZero, ...constants.map(fixed), bytes('uint8', []), fixed(bias)];
  await expectOpParity('QLinearConv', operands, attributes);
});

it.for([
  [4, 64, 'none'],
  [4, 40, 'packed'],
  [4, 48, 'float'],
  [8, 40, 'packed'],
  [8, 32, 'none'],
  [2, 48, 'packed'],
])('MatMulNBits matches with %i bits, a depth of %i and %s zero points', ([bits, depth, kind]) => {
  const [columns, blocks] = [5, Math.ceil(depth / 16)];
  const zeros = {
    packed: bytes('uint8', [columns, Math.ceil((blocks * bits) / 8)]),
    float: noise([columns, blocks], { low: 0, high: 15 }),
  }[kind];
  const constants = [bytes('uint8', [columns, blocks, 2 * bits]), scales([columns, blocks]), zeros];
  const operands = [noise([2, 3, depth]), ...constants.map((x) => x && fixed(x)), undefined, fixed(noise([columns]))];
  return expectOpParity('MatMulNBits@com.microsoft', operands, { K: depth, N: columns, bits, block_size: 16 });
});
