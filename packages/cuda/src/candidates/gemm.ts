// A matmul or a convolution as one call of cuBLASLt, with kernels around it. Its sizes may be symbolic.

import {
  accumulatorOf,
  byteCountOf,
  type ContractionOp,
  type Convolution,
  cast,
  type Dim,
  type DType,
  dim,
  type Epilogue,
  epilogueOf,
  float8Of,
  fold,
  hasEpilogue,
  NO_EPILOGUE,
  type Op,
  type OpOf,
  reachOf,
  type Shape,
  type SymbolicType,
  sizeOf,
  spatialOf,
  unfold,
  type Value,
} from '@sinter/core';
import type { MatmulDescription } from '@sinter/native';
import { epilogueKernel } from '../kernels/index.js';
import { finishingKernels, kernelsOver, type LibraryCall } from './library.js';

const WORKSPACE = 32 << 20;

type Size = 'm' | 'n' | 'k' | 'batch' | 'strideA' | 'strideB';
export type SymbolicMatmul = Omit<MatmulDescription, Size | 'choices'> & Readonly<Record<Size, Dim>>;

/** A `LibraryCall` that no library has been asked about yet. */
export interface Route extends Omit<LibraryCall, 'choices' | 'staged'> {
  readonly matmul: SymbolicMatmul;
  readonly staged?: Dim;
}

/** A row-major matmul of two of a step's inputs. */
interface Gemm {
  readonly left: number;
  readonly right: number;
  readonly transposeLeft: boolean;
  readonly transposeRight: boolean;
  readonly batch: Dim;
  readonly rows: Dim;
  readonly columns: Dim;
  readonly depth: Dim;
  readonly dtype: DType;
}

export const filterShapeOf = (contraction: Value): Shape =>
  (contraction.op.kind === 'convFilter' ? contraction : contraction.inputs[1]).shape;

/** In a convolution's matmul, the image is a row for each window. */
function gemmOf(contraction: Value): Gemm {
  const op = contraction.op as ContractionOp;
  const { dims, dtype, inputs } = contraction;
  const plain = { left: 0, right: 1, transposeLeft: false, transposeRight: false, batch: 1, dtype };
  if (op.kind === 'matmul') {
    const [batch, rows, columns] = dims;
    const depth = inputs[0].dims[op.transposeA ? 1 : 2];
    return { ...plain, transposeLeft: op.transposeA, transposeRight: op.transposeB, batch, rows, columns, depth };
  }
  const [filters, ...rest] = filterShapeOf(contraction);
  const window = sizeOf(rest);
  const windows = dim.product(
    { conv: contraction, convData: inputs[0], convFilter: inputs[1] }[op.kind].dims.slice(0, -1),
  );
  if (op.kind === 'conv') return { ...plain, transposeRight: true, rows: windows, columns: filters, depth: window };
  if (op.kind === 'convData') return { ...plain, rows: windows, columns: window, depth: filters };
  return { ...plain, left: 1, right: 0, transposeLeft: true, rows: filters, columns: window, depth: windows };
}

/** Whether cuBLASLt can compute a contraction, perhaps after im2col. */
export function suitsCublas(contraction: Value): boolean {
  if ('groups' in contraction.op && contraction.op.groups > 1) return false;
  const { batch, rows, columns, depth } = gemmOf(contraction);
  // It has no uint8, and the 8-bit floats of a convolution are not padded as it needs.
  if (contraction.op.kind === 'conv' && contraction.inputs[0].dtype === 'uint8') return false;
  // Its INT8 kernels load four elements at a time.
  if (contraction.inputs[0].dtype === 'int8' && !(dim.isMultiple(depth, 4) && dim.isMultiple(columns, 4))) return false;
  return [batch, rows, columns, depth].every((size) => dim.less(size, 2 ** 31));
}

/** Whether a convolution's rows are other than its image, as they are unless it looks at single pixels in turn. */
export function needsIm2col(contraction: Value): boolean {
  const op = contraction.op as ContractionOp;
  if (op.kind === 'matmul') return false;
  const moves = op.strides.some((stride) => stride > 1) || op.pads.flat().some((count) => count > 0);
  return moves || sizeOf(spatialOf(filterShapeOf(contraction))) > 1;
}

function matmulOf(contraction: Value, gemm: Gemm, epilogue: Epilogue, workspaceLimit: number): SymbolicMatmul {
  const op = contraction.op as ContractionOp;
  const [left, right] = [contraction.inputs[gemm.left], contraction.inputs[gemm.right]];
  const strideOf = ({ dims }: Value): Dim => (op.kind === 'matmul' && dims[0] !== 1 ? dim.mul(dims[1], dims[2]) : 0);
  // cuBLASLt is column-major, so it computes the transpose: the right matrix goes first.
  return {
    m: gemm.columns,
    n: gemm.rows,
    k: gemm.depth,
    batch: gemm.batch,
    transposeA: gemm.transposeRight,
    transposeB: gemm.transposeLeft,
    strideA: strideOf(right),
    strideB: strideOf(left),
    typeA: float8Of(contraction)?.[1] ?? right.dtype,
    typeB: float8Of(contraction)?.[0] ?? left.dtype,
    dtype: gemm.dtype,
    tf32: op.math === 'tf32',
    bias: epilogue.bias,
    residual: epilogue.residual,
    relu: epilogue.clamp === 'relu',
    workspaceLimit: Math.min(WORKSPACE, workspaceLimit),
  };
}

/** cuBLASLt has no ReLU6, and its bias has the type of 16-bit operands whatever the result's. */
export const canFuse = ({ op, dtype, inputs }: Value): boolean =>
  epilogueOf(op).clamp !== 'relu6' && (dtype === inputs[0].dtype || !hasEpilogue(op));

/** The call for a contraction whose operands are `sources`, with its epilogue inside or in a kernel after it. */
export function directRoute(
  contraction: Value,
  fused: boolean,
  specialised: boolean,
  limit: number,
  sources = [0, 1],
): Route {
  const [gemm, output] = [gemmOf(contraction), contraction.inputs.length];
  const terms = fused ? [...contraction.inputs.keys()].slice(2) : [];
  return {
    matmul: matmulOf(contraction, gemm, fused ? epilogueOf(contraction.op) : NO_EPILOGUE, limit),
    slots: [sources[gemm.right], sources[gemm.left], ...terms, output],
    after: fused ? [] : [epilogueKernel(contraction, specialised)],
    scratch: output + 1,
  };
}

export function windowsOverlap(contraction: Value): boolean {
  const { strides, dilations } = contraction.op as Convolution & Op;
  return spatialOf(filterShapeOf(contraction)).some((size, axis) => reachOf(size, dilations[axis]) > strides[axis]);
}

/** A convolution's rows, which a kernel writes out before the call, or for a data gradient adds up after it. */
export function im2colOf(contraction: Value): SymbolicType {
  const op = contraction.op as OpOf<'conv' | 'convData' | 'convFilter'>;
  const [[x], filter] = [contraction.inputs, filterShapeOf(contraction)];
  if (op.kind !== 'convData') return unfold(x, spatialOf(filter), op, op.kind === 'conv' ? op.fill : 0);
  const dtype = windowsOverlap(contraction) ? accumulatorOf(contraction.dtype) : contraction.dtype;
  return { dims: [...x.dims.slice(0, -1), ...filter.slice(1)], dtype };
}

/** `limit` is for the call's own workspace. */
export function im2colRoute(contraction: Value, specialised: boolean, limit: number): Route {
  const [rows, scratch] = [im2colOf(contraction), contraction.inputs.length + 1];
  const staged = byteCountOf(rows);
  const { op } = contraction;
  if (op.kind !== 'convData') {
    const before = kernelsOver([contraction.inputs[0]], rows as Value, [0, scratch], specialised);
    return { ...directRoute(contraction, canFuse(contraction), specialised, limit, [scratch, 1]), before, staged };
  }
  const added = (parts: Value): Value => fold(cast(parts, accumulatorOf(parts.dtype)), spatialOf(contraction.dims), op);
  return {
    matmul: matmulOf(contraction, { ...gemmOf(contraction), dtype: rows.dtype }, NO_EPILOGUE, limit),
    slots: [1, 0, scratch],
    after: finishingKernels(contraction, rows, specialised, added),
    scratch,
    staged,
  };
}
