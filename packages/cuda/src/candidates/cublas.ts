import { type ProductOp, sizeOf, spatialOf, type Value } from '@sinter/core';
import type { Gpu } from '../gpu.js';
import { appliedEpilogue, type Library } from './library.js';

const WORKSPACE = 32 << 20;
const TRIES = 8;

/** A row-major product of two of a step's inputs. */
interface Gemm {
  readonly left: number;
  readonly right: number;
  readonly transposeLeft: boolean;
  readonly transposeRight: boolean;
  readonly batch: number;
  readonly rows: number;
  readonly columns: number;
}

/** The product as a matrix product, if it is one: so is a convolution that looks at single elements. */
function gemmOf(product: Value): Gemm | undefined {
  const op = product.op as ProductOp;
  const { shape, size } = product;
  const plain = { left: 0, right: 1, transposeLeft: false, transposeRight: false };
  if (op.kind === 'matmul') {
    const [batch, rows, columns] = shape;
    return { ...plain, transposeLeft: op.transposeA, transposeRight: op.transposeB, batch, rows, columns };
  }
  const filter = op.kind === 'convFilter' ? shape : product.inputs[1].shape;
  const still = op.strides.every((stride) => stride === 1) && op.pads.flat().every((count) => count === 0);
  if (op.groups > 1 || !still || sizeOf(spatialOf(filter)) > 1) return undefined;
  const columns = shape[shape.length - 1];
  const sizes = { batch: 1, rows: size / columns, columns };
  if (op.kind === 'convFilter') return { ...plain, ...sizes, left: 1, right: 0, transposeLeft: true };
  return { ...plain, ...sizes, transposeRight: op.kind === 'conv' };
}

export function cublasLibrary(gpu: Gpu, product: Value): Library | undefined {
  const gemm = gemmOf(product);
  if (!gemm) return undefined;
  const { batch, rows, columns } = gemm;
  const [left, right] = [product.inputs[gemm.left], product.inputs[gemm.right]];
  const matrixSize = (x: Value): number => (product.op.kind === 'matmul' ? x.size / x.shape[0] : x.size);
  const strideOf = (x: Value): number => (matrixSize(x) === x.size ? 0 : matrixSize(x));
  const depth = matrixSize(left) / rows;
  // cuBLASLt's INT8 kernels load four elements at a time.
  if (left.dtype === 'int8' && (depth % 4 !== 0 || columns % 4 !== 0)) return undefined;
  if (Math.max(batch, rows, columns, depth) >= 2 ** 31) return undefined;

  const plan: Library['plan'] = (fused) => {
    const { bias, residual, clamp } = appliedEpilogue(product, fused);
    if (clamp === 'relu6') return undefined;
    // cuBLASLt is column-major, so it computes the transpose: the right matrix goes first.
    const choices = gpu.addon.planMatmul(gpu.handle, {
      m: columns,
      n: rows,
      k: depth,
      batch,
      transposeA: gemm.transposeRight,
      transposeB: gemm.transposeLeft,
      strideA: strideOf(right),
      strideB: strideOf(left),
      dtype: left.dtype,
      tf32: (product.op as ProductOp).math === 'tf32',
      bias,
      residual,
      relu: clamp === 'relu',
      workspaceLimit: WORKSPACE,
      choices: TRIES,
    });
    return { choices, inputs: [gemm.right, gemm.left, ...[2, 3].slice(0, Number(bias) + Number(residual))] };
  };
  return { engine: 'cuBLASLt', tries: TRIES, plan, accepts: () => true };
}
