import { sizeOf } from '@sinter/core';
import { describe, expect, it } from 'vitest';
import { explain } from '../index.js';
import { fixed, floats, longs, model, node, noise, tensor } from '../testing/models.js';
import { AS_WRITTEN, expectNumbers, expectOpParity, expectParity, runOp } from '../testing/sessions.js';

const bytes = (dims, type = 'uint8') =>
  noise(dims, type === 'int8' ? { type, low: -128, high: 128 } : { type, low: 0, high: 256 });
const integers = (dims, type) =>
  type.endsWith('4') ? { type, dims, data: bytes([Math.ceil(sizeOf(dims) / 2)]).data } : bytes(dims, type);
const scales = (dims, type) => noise(dims, { low: -0.02, high: 0.02, type });

describe('GatherBlockQuantized', () => {
  const OP = 'GatherBlockQuantized@com.microsoft';
  const indices = longs([4, 0, -1, 2, 2, -5], [2, 3]);

  it.for([
    ['uint8', [5, 16], [5, 2], undefined, {}],
    ['uint8', [5, 20], [5, 3], [5, 2], {}],
    ['uint8', [5, 2, 12], [5, 2, 3], [5, 2, 1], { bits: 2, quantize_axis: 2 }],
    ['uint8', [5, 32], [5, 2], [5, 2], { bits: 8 }],
    ['uint4', [5, 32], [5, 2], undefined, {}],
    ['int4', [5, 33], [5, 3], [5, 3], {}],
    ['int4', [19, 5], [2, 5], undefined, { gather_axis: 1, quantize_axis: 0 }],
    ['uint4', [19, 3], [2, 3], [2, 3], { quantize_axis: 0 }],
  ])('matches for %s%j with scales %j and zero points %j', ([type, dims, blocks, zeros, attributes]) => {
    const [data, ...rest] = [integers(dims, type), scales(blocks), zeros && integers(zeros, type)].map(
      (x) => x && fixed(x),
    );
    return expectOpParity(OP, [data, indices, ...rest], { block_size: 16, ...attributes });
  });

  it('gives float16, and rejects an index beyond the table', async () => {
    const operands = (ids) => [fixed(bytes([5, 16])), tensor('int32', ids), fixed(scales([5, 1], 'float16'))];
    await expectOpParity(OP, operands([3, 1]), { block_size: 32 });
    await expect(runOp(OP, operands([5]), { block_size: 32 })).rejects.toThrow(/out of range/);
  });
});

it.for([
  { quant_type: 0, K: 32, N: 6 },
  { quant_type: 1, K: 32, N: 6 },
  { quant_type: 1, K: 21, N: 7 },
])('MatMulBnb4 matches with %j', (attributes) => {
  const { K, N } = attributes;
  const weights = [bytes([Math.ceil((K * N) / 2)]), noise([Math.ceil((K * N) / 16)])].map(fixed);
  return expectOpParity('MatMulBnb4@com.microsoft', [noise([2, 3, K]), ...weights], {
    block_size: 16,
    ...attributes,
  });
});

it('MatMulBnb4 multiplies by the transpose without transB, which the CPU provider gets wrong', async () => {
  const [K, N] = [16, 3];
  const weights = [bytes([(K * N) / 2]), noise([N])].map(fixed);
  const identity = (size) =>
    floats(
      Array.from({ length: size * size }, (_, i) => Number(i % (size + 1) === 0)),
      [size, size],
    );
  const product = (size, transB) =>
    runOp('MatMulBnb4@com.microsoft', [identity(size), ...weights], { K, N, block_size: 16, quant_type: 1, transB });
  const [transposed, plain] = [await product(K, 1), await product(N, 0)];
  expectNumbers(
    [...plain.data],
    [...plain.data.keys()].map((i) => transposed.data[(i % K) * N + Math.floor(i / K)]),
  );
});

describe('DequantizeLinear of a constant', () => {
  function modelOf(type, dims, blocks, hasZeros, attributes) {
    const constants = {
      w: integers(dims, type),
      scale: scales(blocks),
      ...(hasZeros && { zero: integers(blocks, type) }),
    };
    const nodes = [
      node('DequantizeLinear', Object.keys(constants), 'floats', attributes),
      node('Mul', ['x', 'floats'], 'y'),
    ];
    return model({ inputs: { x: { type: 'float32' } }, constants, nodes });
  }

  it.for([
    ['int4', [32, 6], [2, 6], false, { axis: 0, block_size: 16 }],
    ['uint4', [35, 3], [3, 3], true, { axis: 0, block_size: 16 }],
    ['int4', [3, 9], [3, 3], true, { block_size: 3 }],
    ['uint4', [2, 5, 3], [2, 1, 3], false, { axis: -2, block_size: 64 }],
    ['int4', [7], [4], true, { axis: 0, block_size: 2 }],
    ['int4', [5, 3], [3], true, {}],
    ['uint4', [5, 3], [5], false, { axis: 0 }],
    ['int4', [3], [], true, {}],
    ['int8', [32, 6], [2, 6], true, { axis: 0, block_size: 16 }],
    ['uint8', [3, 20], [3, 2], false, { block_size: 16 }],
  ])('matches for %s%j with scales %j', (form) =>
    expectParity(modelOf(...form), { x: noise(form[1]) }, { strict: true }, AS_WRITTEN),
  );

  it.for([
    ['int4', 'float16'],
    ['uint8', 'float32'],
  ])('has a matrix-vector kernel read %s weights as they are packed, in %s', async ([type, floatType]) => {
    const constants = { w: integers([64, 24], type), scale: scales([2, 24], floatType), zero: integers([2, 24], type) };
    const nodes = [
      node('DequantizeLinear', Object.keys(constants), 'floats', { axis: 0, block_size: 32 }),
      node('MatMul', ['x', 'floats'], 'y'),
    ];
    const inputs = { x: noise([1, 64], { type: floatType }) };
    const session = await expectParity(model({ inputs, constants, nodes }), inputs, { strict: true }, AS_WRITTEN);
    expect(explain(session).steps.at(-1).ops).toMatch(/dequantize.*matvec/);
  });
});
