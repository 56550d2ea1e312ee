// A matmul or a convolution as one call of cuBLASLt, with kernels around it. Its sizes may be symbolic.

import {
  accumulatorOf,
  byteCountOf,
  type Convolution,
  cast,
  type Dim,
  type DType,
  dim,
  type Epilogue,
  epilogueOf,
  fold,
  hasEpilogue,
  NO_EPILOGUE,
  type Op,
  type OpOf,
  type ProductOp,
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
import { finishingKernels, kernelsOver, type Plan } from './library.js';

const WORKSPACE = 32 << 20;

type Size = 'm' | 'n' | 'k' | 'batch' | 'strideA' | 'strideB';
export type SymbolicMatmul = Omit<MatmulDescription, Size | 'choices'> & Readonly<Record<Size, Dim>>;

/** A `Plan` that no library has been asked about yet. */
export interface Route extends Omit<Plan, 'choices' | 'staged'> {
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

export const filterShapeOf = (product: Value): Shape =>
  (product.op.kind === 'convFilter' ? product : product.inputs[1]).shape;

/** In a convolution's matmul, the image is a row for each window. */
function gemmOf(product: Value): Gemm {
  const op = product.op as ProductOp;
  const { dims, dtype, inputs } = product;
  const plain = { left: 0, right: 1, transposeLeft: false, transposeRight: false, batch: 1, dtype };
  if (op.kind === 'matmul') {
    const [batch, rows, columns] = dims;
    const depth = inputs[0].dims[op.transposeA ? 1 : 2];
    return { ...plain, transposeLeft: op.transposeA, transposeRight: op.transposeB, batch, rows, columns, depth };
  }
  const [filters, ...rest] = filterShapeOf(product);
  const patch = sizeOf(rest);
  const windows = dim.product({ conv: product, convData: inputs[0], convFilter: inputs[1] }[op.kind].dims.slice(0, -1));
  if (op.kind === 'conv') return { ...plain, transposeRight: true, rows: windows, columns: filters, depth: patch };
  if (op.kind === 'convData') return { ...plain, rows: windows, columns: patch, depth: filters };
  return { ...plain, left: 1, right: 0, transposeLeft: true, rows: filters, columns: patch, depth: windows };
}

/** Whether cuBLASLt can compute a contraction, perhaps after im2col. */
export function suitsCublas(product: Value): boolean {
  if ('groups' in product.op && product.op.groups > 1) return false;
  const { batch, rows, columns, depth } = gemmOf(product);
  // Its INT8 kernels load four elements at a time.
  if (product.inputs[0].dtype === 'int8' && !(dim.isMultiple(depth, 4) && dim.isMultiple(columns, 4))) return false;
  return [batch, rows, columns, depth].every((size) => dim.less(size, 2 ** 31));
}

/** Whether a convolution's rows are other than its image, as they are unless it looks at single pixels in turn. */
export function needsIm2col(product: Value): boolean {
  const op = product.op as ProductOp;
  if (op.kind === 'matmul') return false;
  const moves = op.strides.some((stride) => stride > 1) || op.pads.flat().some((count) => count > 0);
  return moves || sizeOf(spatialOf(filterShapeOf(product))) > 1;
}

export const float8Of = ({ op }: Value) => (op.kind === 'matmul' ? op.float8 : undefined);

function matmulOf(product: Value, gemm: Gemm, epilogue: Epilogue, workspaceLimit: number): SymbolicMatmul {
  const op = product.op as ProductOp;
  const [left, right] = [product.inputs[gemm.left], product.inputs[gemm.right]];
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
    typeA: float8Of(product)?.[1] ?? right.dtype,
    typeB: float8Of(product)?.[0] ?? left.dtype,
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
  product: Value,
  fused: boolean,
  specialised: boolean,
  limit: number,
  sources = [0, 1],
): Route {
  const [gemm, output] = [gemmOf(product), product.inputs.length];
  const terms = fused ? [...product.inputs.keys()].slice(2) : [];
  return {
    matmul: matmulOf(product, gemm, fused ? epilogueOf(product.op) : NO_EPILOGUE, limit),
    slots: [sources[gemm.right], sources[gemm.left], ...terms, output],
    after: fused ? [] : [epilogueKernel(product, specialised)],
    scratch: output + 1,
  };
}

export function windowsOverlap(product: Value): boolean {
  const { strides, dilations } = product.op as Convolution & Op;
  return spatialOf(filterShapeOf(product)).some((size, axis) => reachOf(size, dilations[axis]) > strides[axis]);
}

/** A convolution's rows, which a kernel writes out before the call, or for a data gradient adds up after it. */
export function im2colOf(product: Value): SymbolicType {
  const op = product.op as OpOf<'conv' | 'convData' | 'convFilter'>;
  const [[x], filter] = [product.inputs, filterShapeOf(product)];
  if (op.kind !== 'convData') return unfold(x, spatialOf(filter), op);
  const dtype = windowsOverlap(product) ? accumulatorOf(product.dtype) : product.dtype;
  return { dims: [...x.dims.slice(0, -1), ...filter.slice(1)], dtype };
}

/** `limit` is for the call's own workspace. */
export function im2colRoute(product: Value, specialised: boolean, limit: number): Route {
  const [rows, scratch] = [im2colOf(product), product.inputs.length + 1];
  const staged = byteCountOf(rows);
  const { op } = product;
  if (op.kind !== 'convData') {
    const before = kernelsOver([product.inputs[0]], rows as Value, [0, scratch], specialised);
    return { ...directRoute(product, canFuse(product), specialised, limit, [scratch, 1]), before, staged };
  }
  const added = (parts: Value): Value => fold(cast(parts, accumulatorOf(parts.dtype)), spatialOf(product.dims), op);
  return {
    matmul: matmulOf(product, { ...gemmOf(product), dtype: rows.dtype }, NO_EPILOGUE, limit),
    slots: [1, 0, scratch],
    after: finishingKernels(product, rows, specialised, added),
    scratch,
    staged,
  };
}
