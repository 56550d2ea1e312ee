// Matmuls and convolutions of quantised tensors.

import {
  add,
  cast,
  type DType,
  dequantizeBlocks,
  dim,
  div,
  expandDims,
  integerConv,
  integerMatmul,
  invalid,
  matmul,
  mul,
  narrow,
  type Quantized,
  reshape,
  roundToSteps,
  type Shape,
  show,
  sizeOf,
  toChannelsFirst,
  toChannelsLast,
  transpose,
  unpackBits,
  type Value,
} from '@sinter/core';
import { FILTER_SIZES } from './convolution.js';
import type { LoweredNode, Rules, UnclaimedNode } from './node.js';
import { isSingle, quantizeDynamically, single } from './quantization.js';
import { refuseSliding, slidingFor } from './sliding.js';

// A vector of scales or zero points has one for each row of the left operand, or for each column of the right.
const byRow = (x: Value): Value => (isSingle(x) ? single(x) : x.rank === 1 ? expandDims(x, 1) : x);
const byColumn = (x: Value): Value => (isSingle(x) ? single(x) : x);

const matmulOf = (a: Value, aZero: Value | undefined, b: Value, bZero: Value | undefined): Value =>
  integerMatmul({ data: a, zero: aZero && byRow(aZero) }, { data: b, zero: bZero && byColumn(bZero) });

const float = (x: Value): Value => cast(x, 'float32');

/** What one step of a product's integer result stands for. */
const stepOf = (aScale: Value, bScale: Value): Value => mul(float(byRow(aScale)), float(byColumn(bScale)));

const plus = (y: Value, bias: Value | undefined): Value => (bias ? add(y, cast(bias, y.dtype)) : y);

/** Quantises integer sums by the scale at `index` and the zero point after it. */
function requantize(node: LoweredNode, index: number, sums: Value, step: Value): Value {
  const [scale, zero] = [node.inputs[index], node.optional(index + 1)];
  const steps = mul(float(sums), div(step, float(single(scale))));
  return roundToSteps(steps, zero && single(zero), node.outputDtype);
}

/** The channels-last sums of a convolution. */
function convOf(node: LoweredNode, x: Quantized, filter: Quantized): Value {
  const options = { ...slidingFor(node, filter.data.shape.slice(2)), groups: node.number('group', 1) };
  return integerConv({ ...x, data: toChannelsLast(x.data) }, { ...filter, data: toChannelsLast(filter.data) }, options);
}

const refuseConv = (node: UnclaimedNode): string | false => refuseSliding(node, undefined);

function quantizedGemm(node: LoweredNode): Value {
  const [a, aScale, aZero, b, bScale, bZero] = node.inputs;
  const transposed = (x: Value, name: string): Value => (node.flag(name) ? transpose(x, [1, 0]) : x);
  const sums = plus(matmulOf(transposed(a, 'transA'), aZero, transposed(b, 'transB'), bZero), node.optional(6));
  const step = mul(mul(single(aScale), node.number('alpha', 1)), byColumn(bScale));
  return node.optional(7) ? requantize(node, 7, sums, step) : mul(float(sums), step);
}

function shaped(name: string, x: Value, shape: Shape): Value {
  if (!dim.equal(x.numel, sizeOf(shape))) invalid('matmul', `the ${name} ${show(x.dims)} must fill ${show(shape)}`);
  return reshape(x, shape);
}

/** MatMulNBits' weights, [N, K]. */
function blockWeights(node: LoweredNode, dtype: DType): Value {
  const [depth, columns, blockSize] = ['K', 'N', 'block_size'].map((name) => node.number(name, 0));
  const bits = node.number('bits', 4);
  const blocks = Math.ceil(depth / blockSize);
  const zerosOf = (given: Value): Value => {
    if (given.dtype !== 'uint8') return shaped('zero points', given, [columns, blocks]);
    const fields = unpackBits(shaped('zero points', given, [columns, Math.ceil((blocks * bits) / 8)]), bits);
    return narrow(fields, 1, 0, blocks);
  };
  const packed = shaped('weights', node.inputs[1], [columns, (blocks * blockSize * bits) / 8]);
  const [scales, given] = [shaped('scales', node.inputs[2], [columns, blocks]), node.optional(3)];
  const weights = dequantizeBlocks({ packed, scales, zeros: given && zerosOf(given), bits, blockSize }, dtype);
  return narrow(weights, 1, 0, depth);
}

export const QUANTIZED_CONTRACTIONS: Rules = {
  MatMulInteger: { lower: ({ inputs: [a, b, aZero, bZero] }) => matmulOf(a, aZero, b, bZero) },
  QLinearMatMul: {
    lower(node) {
      const [a, aScale, aZero, b, bScale, bZero] = node.inputs;
      return requantize(node, 6, matmulOf(a, aZero, b, bZero), stepOf(aScale, bScale));
    },
  },
  ConvInteger: {
    pins: FILTER_SIZES,
    refuse: refuseConv,
    lower(node) {
      const [x, filter, xZero, filterZero] = node.inputs;
      return toChannelsFirst(convOf(node, { data: x, zero: xZero }, { data: filter, zero: filterZero }));
    },
  },
  QLinearConv: {
    pins: FILTER_SIZES,
    refuse: refuseConv,
    lower(node) {
      const [x, xScale, xZero, filter, filterScale, filterZero] = node.inputs;
      const sums = convOf(node, { data: x, zero: xZero }, { data: filter, zero: filterZero });
      return toChannelsFirst(requantize(node, 6, plus(sums, node.optional(8)), stepOf(single(xScale), filterScale)));
    },
  },
  'com.microsoft.QGemm': { lower: quantizedGemm },
  'com.microsoft.MatMulIntegerToFloat': {
    lower({ inputs: [a, b, aScale, bScale, aZero, bZero, bias], outputDtype }) {
      return cast(plus(mul(float(matmulOf(a, aZero, b, bZero)), stepOf(aScale, bScale)), bias), outputDtype);
    },
  },
  'com.microsoft.DynamicQuantizeMatMul': {
    lower({ inputs: [x, b, bScale, bZero, bias] }) {
      const [a, aScale, aZero] = quantizeDynamically(x);
      return plus(mul(float(matmulOf(a, aZero, b, bZero)), stepOf(aScale, bScale)), bias);
    },
  },
  'com.microsoft.MatMulNBits': {
    except: 'with `g_idx` or prepacked weights',
    refuse(node) {
      if (node.input(4)) return 'its blocks are reordered (g_idx)';
      if (node.flag('weight_prepacked')) return "its weights are packed for another provider's kernels";
      return ![2, 4, 8].includes(node.number('bits', 4)) && `its weights have ${node.number('bits')} bits`;
    },
    lower(node) {
      const [a] = node.inputs;
      return plus(matmul(a, blockWeights(node, a.dtype), { transposeB: true }), node.optional(5));
    },
  },
};
