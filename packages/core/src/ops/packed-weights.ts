// Brings quantised tensors of any layout into that of `dequantizeBlocks`. For weights, the moving is done once.

import type { DType } from '../dtype.js';
import { invalid } from '../errors.js';
import { dequantizeBlocks, unpackBits } from '../primitives/block-quantized.js';
import { or, shiftLeft, xor } from '../primitives/elementwise.js';
import { full } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { axesUpTo, equalDims, type Shape, show, sizeOf } from '../shape.js';
import type { Value } from '../value.js';
import { moveAxis, narrow, padAxis } from './layout.js';

/** A tensor of integers that lie one after another in `bytes`, with the lowest field of a byte first. */
export interface PackedIntegers {
  readonly bytes: Value;
  readonly shape: Shape;
  readonly bits: number;
  /** In two's complement. */
  readonly signed: boolean;
}

/** Flipping each sign bit adds half the range, which leaves no field negative. */
const unsignedBytes = ({ bytes, bits, signed }: PackedIntegers): Value =>
  signed ? xor(bytes, (0xff / (2 ** bits - 1)) << (bits - 1)) : bytes;

/** One uint8 for each integer, with half the range added if they are signed. */
export function unsignedFields(integers: PackedIntegers): Value {
  const fields = unpackBits(reshape(unsignedBytes(integers), [-1]), integers.bits);
  return reshape(narrow(fields, 0, 0, sizeOf(integers.shape)), integers.shape);
}

function packBits(fields: Value, bits: number): Value {
  const count = 8 / bits;
  const bytes = fields.shape[fields.rank - 1] / count;
  const parts = axesUpTo(count).map((i) => shiftLeft(narrow(fields, -1, i, bytes, count), i * bits));
  return parts.reduce((low, high) => or(low, high));
}

export interface Blocks {
  readonly axis: number;
  /** The last block may be shorter. */
  readonly blockSize: number;
  /** Of the data's shape, with one element for each block along `axis`. */
  readonly scales: Value;
  /** Like `scales`, as `unsignedFields` gives them. By default, an integer of 0 stands for 0. */
  readonly zeros?: Value;
}

/** (data − zero) · scale, with the data left packed. */
export function dequantizeAlong(
  data: PackedIntegers,
  { axis, scales, zeros, ...given }: Blocks,
  dtype: DType = 'float32',
): Value {
  const { shape, bits, signed } = data;
  const [length, perByte] = [shape[axis], 8 / bits];
  if (!(given.blockSize >= 1)) invalid('dequantize', `a block must have an element, not ${given.blockSize}`);
  const needed = Math.ceil(length / given.blockSize);
  const odd = [scales, zeros].find((x) => x && !equalDims(x.dims, shape.with(axis, needed)));
  if (odd)
    invalid('dequantize', `scales and zero points must be ${show(shape.with(axis, needed))}, not ${show(odd.dims)}`);
  if (sizeOf(shape) === 0) return full(shape, 0, dtype);

  // A row must be whole blocks, and whole bytes.
  const blockSize = Math.min(given.blockSize, Math.ceil(length / perByte) * perByte);
  const blocks = blockSize % perByte === 0 ? needed : Math.ceil(needed / perByte) * perByte;
  const asRows = (x: Value, width: number): Value => padAxis(moveAxis(x, axis, -1), -1, 0, width - x.shape[axis]);
  const isInPlace = axis === shape.length - 1 && blocks * blockSize === length;
  const packed = isInPlace
    ? reshape(unsignedBytes(data), shape.with(-1, length / perByte))
    : packBits(asRows(unsignedFields(data), blocks * blockSize), bits);
  const rows = dequantizeBlocks(
    {
      packed,
      scales: asRows(scales, blocks),
      zeros: zeros && asRows(zeros, blocks),
      zero: signed ? undefined : 0,
      bits,
      blockSize,
    },
    dtype,
  );
  return moveAxis(narrow(rows, -1, 0, length), -1, axis);
}
