// The operators whose weights are quantised in blocks, and stay packed in memory.

import {
  axisOf,
  broadcastTo,
  cast,
  dequantizeAlong,
  dequantizeBlocks,
  dim,
  equalDims,
  fromEnd,
  full,
  invalid,
  matmul,
  narrow,
  or,
  type PackedIntegers,
  padAxis,
  reshape,
  shiftLeft,
  shiftRight,
  show,
  take,
  unpackBits,
  unsignedFields,
  type Value,
} from '@sinter/core';
import type { LoweredNode, Rules } from './node.js';

/** An input of 4-bit or 8-bit integers. */
function integersAt(node: LoweredNode, index: number): PackedIntegers {
  const given = node.inputs[index];
  const nibbles = node.nibbles(index);
  if (nibbles) return { bytes: given, bits: 4, ...nibbles };
  return { bytes: cast(given, 'uint8'), shape: given.shape, bits: 8, signed: given.dtype === 'int8' };
}

/** Whether a DequantizeLinear's input is to stay packed: a constant of 4 bits, or one of 8 bits in blocks. */
export function staysPacked(node: LoweredNode): boolean {
  const [{ dtype, rank }] = node.inputs;
  const isBlocked =
    node.isConstant(0) && rank > 0 && (dtype === 'uint8' || dtype === 'int8') && node.number('block_size', 0) > 0;
  return node.nibbles(0) !== undefined || isBlocked;
}

/** Such a node's result. With a scale for an axis or for everything, each row is one block. */
export function dequantizePacked(node: LoweredNode): Value {
  const given = integersAt(node, 0);
  const data = given.shape.length < 2 ? { ...given, shape: [given.shape[0] ?? 1, 1] } : given;
  const [{ shape }, scales] = [data, node.inputs[1]];
  const zeros = node.optional(2) && unsignedFields(integersAt(node, 2));
  const axis = scales.size === 1 ? undefined : axisOf('dequantize', node.number('axis', 1), given.shape.length);
  const blockSize = node.number('block_size', 0);
  if (axis !== undefined && blockSize > 0) {
    const ranked = (x: Value): Value => (data === given ? x : reshape(x, [...x.dims, 1]));
    return reshape(
      dequantizeAlong(
        data,
        { axis, blockSize, scales: ranked(scales), zeros: zeros && ranked(zeros) },
        node.outputDtype,
      ),
      given.shape,
    );
  }
  // A MatMul sums over the last axis but one.
  const along = shape.length - (axis === shape.length - 2 ? 1 : 2);
  const spread = (x: Value): Value => {
    const wanted = axis === undefined ? 1 : shape[axis];
    if (x.size !== wanted) invalid('dequantize', `a scale or zero point ${show(x.dims)} must have ${wanted} elements`);
    return broadcastTo(
      reshape(
        x,
        shape.map((size, i) => (i === axis ? size : 1)),
      ),
      shape.with(along, Math.min(shape[along], 1)),
    );
  };
  const blocks = { axis: along, blockSize: shape[along] || 1, scales: spread(scales), zeros: zeros && spread(zeros) };
  return reshape(dequantizeAlong(data, blocks, node.outputDtype), given.shape);
}

/** GatherBlockQuantized's whole table. Bytes hold several integers along the last axis, and so do their zero points. */
function tableOf(node: LoweredNode): Value {
  const [data, scales, zeros] = [integersAt(node, 0), node.inputs[2], node.optional(3)];
  const axis = axisOf('gather', node.number('quantize_axis', 1), data.shape.length);
  const blocks = { axis, blockSize: node.number('block_size', 128), scales };
  if (node.nibbles(0)) return dequantizeAlong(data, { ...blocks, zeros: zeros && unsignedFields(integersAt(node, 3)) });
  if (axis !== data.shape.length - 1) invalid('gather', 'uint8 data must be quantised along its last axis');
  const bits = node.number('bits', 4);
  const [shape, count] = [data.shape.with(-1, (data.shape[axis] * 8) / bits), scales.shape.at(-1) ?? 1];
  if (zeros && !equalDims(zeros.dims, scales.dims.with(-1, Math.ceil((count * bits) / 8))))
    invalid('gather', `the zero points ${show(zeros.dims)} do not fit the scales ${show(scales.dims)}`);
  const fields = zeros ? narrow(unpackBits(zeros, bits), -1, 0, count) : full(scales.dims, 2 ** (bits - 1), 'uint8');
  return dequantizeAlong({ ...data, shape, bits }, { ...blocks, zeros: fields });
}

const FP4_SIZES = [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4];

/** What bitsandbytes' fields stand for, by `quant_type`: FP4, and the quantiles of NF4. */
const CODE_BOOKS = [
  [...FP4_SIZES, ...FP4_SIZES.map((size) => -size)],
  [
    ...[-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0],
    ...[0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1],
  ],
];

/** MatMulBnb4's weights, [N, K]. Their blocks run on from row to row, and a byte's high field comes first. */
function bnbWeights(node: LoweredNode): Value {
  const [a, given, absmax] = node.inputs;
  const [depth, columns, blockSize] = ['K', 'N', 'block_size'].map((name) => node.number(name, 0));
  const [bytes, blocks] = [2, blockSize].map((each) => Math.ceil((depth * columns) / each));
  if (blockSize < 2 || blockSize % 2 !== 0 || !dim.equal(given.numel, bytes) || !dim.equal(absmax.numel, blocks))
    invalid(
      'matmul',
      `[${columns}, ${depth}] weights in blocks of ${blockSize} need ${bytes} bytes and ${blocks} scales`,
    );
  const swapped = reshape(or(shiftRight(given, 4), shiftLeft(given, 4)), [bytes]);
  const rows = depth % blockSize === 0 ? columns : 1;
  const packed = reshape(padAxis(swapped, 0, 0, (blocks * blockSize) / 2 - bytes), [rows, -1]);
  const table = CODE_BOOKS[node.number('quant_type', 1)];
  const weights = dequantizeBlocks({ packed, scales: reshape(absmax, [rows, -1]), bits: 4, blockSize, table }, a.dtype);
  return reshape(narrow(weights, 1, 0, (depth * columns) / rows), [columns, depth]);
}

export const PACKED_WEIGHTS: Rules = {
  'com.microsoft.GatherBlockQuantized': {
    nibbleInputs: [0, 3],
    pins: 'the shapes of the weights',
    refuse: (node) => ![2, 4, 8].includes(node.number('bits', 4)) && `its weights have ${node.number('bits')} bits`,
    lower(node) {
      const table = tableOf(node);
      const axis = axisOf('gather', node.number('gather_axis', 0), table.rank);
      return cast(take(table, fromEnd(node.inputs[1], table.dims[axis]), axis), node.outputDtype);
    },
  },
  'com.microsoft.MatMulBnb4': {
    refuse: (node) => !CODE_BOOKS[node.number('quant_type', 1)] && `its quant_type is ${node.number('quant_type')}`,
    lower: (node) => matmul(node.inputs[0], bnbWeights(node), { transposeB: node.flag('transB', true) }),
  },
};
