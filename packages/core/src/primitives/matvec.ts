// A matmul with few rows waits for its matrix to be read, and for little else. As a primitive of its own it reads the
// matrix where it lies, packed or not, and shares a step with the work before and after it. Only the compiler makes one.

import type { DType } from '../dtype.js';
import { behindReshapes } from '../graph.js';
import { type BlockFormat, keyOf } from '../op.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { batchedMatmul } from './contractions.js';
import { cast } from './elementwise.js';
import { reshape } from './views.js';

/** How a matrix is stored: as floats, or in blocks whose scales have the `dtype`. */
export interface MatrixFormat {
  readonly dtype: DType;
  readonly blocks?: BlockFormat & { readonly zeros?: DType };
}

/** A matrix whose rows each lie whole in one of the program's inputs. */
export interface StoredMatrix {
  readonly format: MatrixFormat;
  readonly sources: readonly Value[];
  /** What its gathers choose rows by. */
  readonly indices: readonly Value[];
}

/** The most elements that a thread takes from a row at a time. */
const MAX_CHUNK = 32;
/** A shorter block would cost more in scales than in fields. */
const MIN_BLOCK = 16;

/** How many elements of a row one load brings. */
export const chunkOf = ({ dtype, blocks }: MatrixFormat): number =>
  blocks ? Math.min(MAX_CHUNK, 128 / blocks.bits) : dtype === 'float32' ? 4 : 8;

const isParameter = (value: Value): boolean => behindReshapes(value).op.kind === 'parameter';

function packedMatrixOf(op: BlockFormat, inputs: readonly Value[]): StoredMatrix | undefined {
  if (op.blockSize % MIN_BLOCK !== 0 || !inputs.every(isParameter)) return undefined;
  const blocks = { bits: op.bits, blockSize: op.blockSize, table: op.table, zero: op.zero, zeros: inputs[2]?.dtype };
  return { format: { dtype: inputs[1].dtype, blocks }, sources: inputs.map(behindReshapes), indices: [] };
}

/** Describes `matrix`, whose rows have `length` elements, if it is weights seen through views that keep rows whole. */
export function storedMatrixOf(matrix: Value, length: number): StoredMatrix | undefined {
  const { op, inputs, dims } = matrix;
  if (op.kind === 'reshape') return storedMatrixOf(inputs[0], length);
  if (op.kind === 'parameter') return { format: { dtype: matrix.dtype }, sources: [matrix], indices: [] };
  if (dims.at(-1) !== length) return undefined;
  if (op.kind === 'dequantize') return packedMatrixOf(op, inputs);
  const last = matrix.rank - 1;
  const keepsRows = op.kind === 'slice' && inputs[0].dims[last] === length && op.steps[last] === 1;
  if (keepsRows) return storedMatrixOf(inputs[0], length);
  if (op.kind === 'gather' && op.axis < inputs[0].rank - 1) {
    const all = storedMatrixOf(inputs[0], length);
    return all && { ...all, indices: [...all.indices, inputs[1]] };
  }
  if (op.kind !== 'concat' || op.axis === last) return undefined;
  const parts = inputs.flatMap((part) => storedMatrixOf(part, length) ?? []);
  if (parts.length < inputs.length || new Set(parts.map(({ format }) => keyOf(format))).size > 1) return undefined;
  const [sources, indices] = [parts.flatMap((part) => part.sources), parts.flatMap((part) => part.indices)];
  return { format: parts[0].format, sources, indices };
}

/** Vectors [M, K] by the rows of a stored matrix, [1, N, K], or of one matrix each, [M, N, K]. It gives float32 [M, N]. */
export const matvec = (vectors: Value, matrix: Value): Value =>
  new Value({ kind: 'matvec' }, [vectors, matrix], [vectors.dims[0], matrix.dims[1]], 'float32');

/** The matrix of a `matvec`. */
export const matrixOf = ({ inputs: [, matrix] }: Value): StoredMatrix =>
  storedMatrixOf(matrix, dim.pin(matrix.dims[2])) as StoredMatrix;

export function decomposeMatvec({ inputs: [vectors, matrix], dims }: Value): Value {
  const left = reshape(cast(vectors, 'float32'), [matrix.dims[0], -1, matrix.dims[2]]);
  return reshape(batchedMatmul(left, cast(matrix, 'float32'), { transposeB: true, exact: true }), dims);
}
