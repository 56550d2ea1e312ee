import type { DType } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, type CaseInput, caseOf, input, weight } from './case.js';

export interface Packing extends s.BlockFormat {
  readonly dtype: DType;
  readonly zeros?: DType;
}

/** The packed bytes, the scales and any zero points of a matrix, or of a stack of them. */
export function packedInputs(shape: s.Shape, { bits, blockSize, dtype, zeros }: Packing): CaseInput[] {
  const length = shape[shape.length - 1];
  const blocks = shape.with(-1, length / blockSize);
  const step = 2 ** (1 - bits);
  return [
    weight(shape.with(-1, (length * bits) / 8), 'uint8', { from: 0, to: 255 }),
    weight(blocks, dtype, { from: -step, to: step }),
    ...(zeros ? [weight(blocks, zeros, { from: 0, to: 2 ** bits - 1 })] : []),
  ];
}

export const unpacked = ([packed, scales, zeros]: readonly s.Value[], { dtype, ...format }: Packing): s.Value =>
  s.dequantizeBlocks({ ...format, packed, scales, zeros }, dtype);

export const UNEVEN_TABLE = Array.from({ length: 16 }, (_, i) => ((i - 7) * Math.abs(i - 7)) / 8);

const PACKINGS: readonly Packing[] = [
  { bits: 4, blockSize: 16, dtype: 'float16' },
  { bits: 2, blockSize: 12, dtype: 'float32', zeros: 'uint8' },
  { bits: 8, blockSize: 48, dtype: 'bfloat16', zeros: 'float32' },
  { bits: 4, blockSize: 3, dtype: 'float32', table: UNEVEN_TABLE },
];

export const QUANTIZED_CASES: readonly Case[] = PACKINGS.map((packing) =>
  caseOf(
    `dequantize: ${packing.bits} bits in blocks of ${packing.blockSize}, whole and by rows`,
    [input([3], 'int32', [4, 0, 4]), ...packedInputs([5, 48], packing)],
    (rows, ...parts) => [unpacked(parts, packing), s.gather(unpacked(parts, packing), rows, 0)],
  ),
);
