// Weights of a few bits each, with a scale for each block of a row. They stay packed in memory: the primitive is never
// taken for a constant, so whatever reads it decodes just the part that it needs.

import { type DType, isFloat } from '../dtype.js';
import { invalid } from '../errors.js';
import type { BlockFormat, OpOf } from '../op.js';
import { equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { and, cast, equal, mul, shiftRight, sub, where } from './elementwise.js';
import { iota, literal, result } from './sources.js';
import { reshape } from './views.js';

export interface BlockQuantized extends BlockFormat {
  /** uint8 [..., rows, bytes], with the lowest field of a byte first. */
  readonly packed: Value;
  /** Floats, [..., rows, blocks]. */
  readonly scales: Value;
  /** uint8 or floats, like `scales`. */
  readonly zeros?: Value;
}

/** Spreads the bytes of the last axis into their fields of `bits` bits, lowest first. */
export function unpackBits(bytes: Value, bits: number): Value {
  if (bytes.dtype !== 'uint8' || bytes.rank === 0 || ![1, 2, 4, 8].includes(bits)) {
    invalid('unpackBits', `${bytes.dtype}${show(bytes.dims)} cannot be split into fields of ${bits} bits`);
  }
  if (bits === 8) return bytes;
  const shifts = cast(mul(iota(8 / bits), bits), 'uint8');
  const fields = and(shiftRight(reshape(bytes, [...bytes.dims, 1]), shifts), 2 ** bits - 1);
  return reshape(fields, bytes.dims.with(-1, dim.mul(bytes.dims[bytes.rank - 1], 8 / bits)));
}

/** (field − zero) · scale, or with a table `table[field]` · scale, as [..., rows, blocks · blockSize]. */
export function dequantizeBlocks(weights: BlockQuantized, dtype: DType = 'float32'): Value {
  const { packed, scales, zeros, bits, blockSize, table, zero = 2 ** (bits - 1) } = weights;
  const reject = (problem: string): never => {
    const types = [packed, scales, ...(zeros ? [zeros] : [])].map((x) => x.dtype + show(x.dims));
    return invalid('dequantize', `${problem} (${types.join(', ')}; blocks of ${blockSize} in ${bits} bits)`);
  };
  if (![2, 4, 8].includes(bits) || !Number.isInteger(blockSize) || blockSize < 1)
    reject('fields have 2, 4 or 8 bits, and a block has at least one');
  if (packed.dtype !== 'uint8' || !isFloat(scales.dtype) || !isFloat(dtype) || packed.rank === 0 || scales.rank === 0)
    reject('it turns rows of uint8 and their float scales into floats');
  const length = packed.shape[packed.rank - 1] * (8 / bits);
  if (!equalDims(scales.dims, packed.dims.with(-1, length / blockSize))) reject('each block needs one scale');
  if (zeros && (table || !equalDims(zeros.dims, scales.dims) || !(zeros.dtype === 'uint8' || isFloat(zeros.dtype))))
    reject('zero points are uint8 or floats, one for each scale, and a table takes none');
  if (table && table.length !== 2 ** bits) reject(`the table needs ${2 ** bits} numbers, not ${table.length}`);
  const op = { kind: 'dequantize', bits, blockSize, zero, ...(table && { table: [...table] }) } as const;
  const inputs = zeros ? [packed, scales, zeros] : [packed, scales];
  return cast(result(op, inputs, packed.dims.with(-1, length), 'float32'), dtype);
}

/** Finds `table[field]` bit by bit, from the highest. */
function lookUp(table: readonly number[], fields: Value): Value {
  if (table.length === 1) return literal(table[0], 'float32');
  const half = table.length / 2;
  return where(equal(and(fields, half), 0), lookUp(table.slice(0, half), fields), lookUp(table.slice(half), fields));
}

/** The primitive in simple ones. */
export function decomposeDequantize({ op, inputs: [packed, scales, zeros], dims }: Value): Value {
  const { bits, blockSize, table, zero } = op as OpOf<'dequantize'>;
  const byBlock = (x: Value, each: number): Value => reshape(x, [scales.numel, each]);
  const float = (x: Value): Value => cast(x, 'float32');
  const fields = byBlock(unpackBits(packed, bits), blockSize);
  const steps = table ? lookUp(table, fields) : sub(float(fields), zeros ? float(byBlock(zeros, 1)) : (zero as number));
  return reshape(mul(steps, float(byBlock(scales, 1))), dims);
}
