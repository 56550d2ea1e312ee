import {
  accumulatorOf,
  alignUp,
  byteLengthOf,
  cast,
  concat,
  type DType,
  type Epilogue,
  epilogueOf,
  type Float8,
  fold,
  fromFloat8,
  hasEpilogue,
  NO_EPILOGUE,
  type OpOf,
  type ProductOp,
  padAxis,
  reachOf,
  reshape,
  sizeOf,
  spatialOf,
  unfold,
  Value,
} from '@sinter/core';
import type { Choices, JobHandle } from '@sinter/native';
import type { Gpu } from '../gpu.js';
import { epilogueKernel } from '../kernels/index.js';
import type { Family } from './candidate.js';
import { finishingKernels, kernelsOver, libraryFamily, type Plan } from './library.js';

const WORKSPACE = 32 << 20;
const TRIES = 16;
/** For a product that comes with a kernel, whose time is the same whichever algorithm runs. */
const FEWER_TRIES = 4;

/** A row-major product of two of a step's inputs. */
interface Gemm {
  readonly left: number;
  readonly right: number;
  readonly transposeLeft: boolean;
  readonly transposeRight: boolean;
  readonly batch: number;
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
  readonly dtype: DType;
}

const filterShapeOf = ({ op, shape, inputs }: Value) => (op.kind === 'convFilter' ? shape : inputs[1].shape);

/** The product as a matrix product, in which a convolution's image is a row of patches for each window. */
function gemmOf(product: Value): Gemm | undefined {
  const op = product.op as ProductOp;
  const { shape, dtype, inputs } = product;
  const plain = { left: 0, right: 1, transposeLeft: false, transposeRight: false, batch: 1, dtype };
  if (op.kind === 'matmul') {
    const [batch, rows, columns] = shape;
    const depth = inputs[0].shape[op.transposeA ? 1 : 2];
    return { ...plain, transposeLeft: op.transposeA, transposeRight: op.transposeB, batch, rows, columns, depth };
  }
  if (op.groups > 1) return undefined;
  const [filters, ...rest] = filterShapeOf(product);
  const [patch, windows] = [
    sizeOf(rest),
    { conv: product, convData: inputs[0], convFilter: inputs[1] }[op.kind].size / filters,
  ];
  if (op.kind === 'conv') return { ...plain, transposeRight: true, rows: windows, columns: filters, depth: patch };
  if (op.kind === 'convData') return { ...plain, rows: windows, columns: patch, depth: filters };
  return { ...plain, left: 1, right: 0, transposeLeft: true, rows: filters, columns: patch, depth: windows };
}

/** Whether a convolution's patches are other than its image, as they are unless it looks at single pixels in turn. */
function hasPatches(product: Value): boolean {
  const op = product.op as ProductOp;
  if (op.kind === 'matmul') return false;
  const moves = op.strides.some((stride) => stride > 1) || op.pads.flat().some((count) => count > 0);
  return moves || sizeOf(spatialOf(filterShapeOf(product))) > 1;
}

const float8Of = ({ op }: Value) => (op.kind === 'matmul' ? op.float8 : undefined);

const fits = ({ batch, rows, columns, depth }: Gemm): boolean => Math.max(batch, rows, columns, depth) < 2 ** 31;

function choicesFor(
  gpu: Gpu,
  product: Value,
  gemm: Gemm,
  epilogue: Epilogue,
  workspaceLimit: number,
): JobHandle<Choices> {
  const op = product.op as ProductOp;
  const [left, right] = [product.inputs[gemm.left], product.inputs[gemm.right]];
  const strideOf = ({ shape, size }: Value): number => (op.kind === 'matmul' && shape[0] > 1 ? size / shape[0] : 0);
  // cuBLASLt is column-major, so it computes the transpose: the right matrix goes first.
  return gpu.addon.planMatmul(gpu.handle, {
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
    choices: TRIES,
  });
}

/** cuBLASLt has no ReLU6, and its bias has the type of 16-bit operands whatever the result's. */
const canFuse = ({ op, dtype, inputs }: Value): boolean =>
  epilogueOf(op).clamp !== 'relu6' && (dtype === inputs[0].dtype || !hasEpilogue(op));

/** The call for a product whose operands are `sources`, with its epilogue inside or in a kernel after it. */
function planOf(gpu: Gpu, product: Value, fused: boolean, specialised: boolean, limit: number, sources = [0, 1]): Plan {
  const [gemm, output] = [gemmOf(product) as Gemm, product.inputs.length];
  const terms = fused ? [...product.inputs.keys()].slice(2) : [];
  return {
    choices: choicesFor(gpu, product, gemm, fused ? epilogueOf(product.op) : NO_EPILOGUE, limit),
    slots: [sources[gemm.right], sources[gemm.left], ...terms, output],
    after: fused ? [] : [epilogueKernel(product, specialised)],
    scratch: output + 1,
  };
}

/** Without FP8 Tensor Cores, a kernel first writes both operands out as float16, which holds them exactly. */
function widenedPlan(gpu: Gpu, product: Value, specialised: boolean, limit: number): Plan {
  const [bytes, scratch] = [product.inputs.slice(0, 2), product.inputs.length + 1];
  const [a, b] = bytes.map((x, i) => cast(fromFloat8(x, float8Of(product)?.[i] as Float8), 'float16'));
  const start = alignUp(a.size);
  const both = concat([padAxis(reshape(a, [-1]), 0, 0, start - a.size), reshape(b, [-1])], 0);
  const op = { ...(product.op as OpOf<'matmul'>), float8: undefined };
  const widened = new Value(op, [a, b, ...product.inputs.slice(2)], product.shape, product.dtype);
  return {
    ...planOf(gpu, widened, canFuse(widened), specialised, limit, [scratch, scratch]),
    offsets: [2 * start],
    before: kernelsOver(bytes, both, [0, 1, scratch], specialised),
    staged: byteLengthOf(both),
  };
}

/** cuBLASLt's families for a product that is a matrix product as it stands. */
export function cublasFamilies(gpu: Gpu, product: Value, specialised: boolean, workspaceLimit: number): Family[] {
  const gemm = gemmOf(product);
  if (!gemm || !fits(gemm) || hasPatches(product)) return [];
  const float8 = float8Of(product);
  // FP8 came with compute capability 8.9, and cuBLASLt has nothing for two operands of e5m2.
  if (float8 && (gpu.info.architecture < 89 || !float8.includes('e4m3'))) {
    const library = { engine: 'cuBLASLt', route: 'float16', tries: FEWER_TRIES } as const;
    return [libraryFamily(gpu, library, () => widenedPlan(gpu, product, specialised, workspaceLimit))];
  }
  // cuBLASLt's INT8 kernels load four elements at a time.
  if (product.inputs[0].dtype === 'int8' && (gemm.depth % 4 !== 0 || gemm.columns % 4 !== 0)) return [];
  const family = (fused: boolean): Family =>
    libraryFamily(
      gpu,
      { engine: 'cuBLASLt', route: fused ? undefined : 'kernel', tries: fused ? TRIES : FEWER_TRIES },
      () => planOf(gpu, product, fused, specialised, workspaceLimit),
    );
  return [...(canFuse(product) ? [family(true)] : []), ...(hasEpilogue(product.op) ? [family(false)] : [])];
}

/** cuBLASLt's family for any other convolution, whose patches a kernel writes out before it, or adds up after it. */
export function patchFamilies(gpu: Gpu, product: Value, specialised: boolean, workspaceLimit: number): Family[] {
  const gemm = gemmOf(product);
  if (!gemm || !fits(gemm) || !hasPatches(product)) return [];
  const op = product.op as OpOf<'conv' | 'convData' | 'convFilter'>;
  const [[x], filter, scratch] = [product.inputs, filterShapeOf(product), product.inputs.length + 1];
  const window = spatialOf(filter);
  const overlap = window.some((size, axis) => reachOf(size, op.dilations[axis]) > op.strides[axis]);
  const patches =
    op.kind === 'convData'
      ? {
          shape: [...x.shape.slice(0, -1), ...filter.slice(1)],
          dtype: overlap ? accumulatorOf(product.dtype) : product.dtype,
        }
      : unfold(x, window, op);
  const staged = byteLengthOf(patches);
  if (staged > workspaceLimit) return [];
  const limit = workspaceLimit - staged;
  const plan = (): Plan => {
    if (op.kind !== 'convData') {
      const before = kernelsOver([x], patches as Value, [0, scratch], specialised);
      return { ...planOf(gpu, product, canFuse(product), specialised, limit, [scratch, 1]), before, staged };
    }
    const added = (parts: Value): Value => fold(cast(parts, accumulatorOf(parts.dtype)), spatialOf(product.shape), op);
    const choices = choicesFor(gpu, product, { ...gemm, dtype: patches.dtype }, NO_EPILOGUE, limit);
    return {
      choices,
      slots: [1, 0, scratch],
      after: finishingKernels(product, patches, specialised, added),
      scratch,
      staged,
    };
  };
  // Patches that overlap are several times the image, so beside cuDNN they are only a last resort.
  const worthTrying = gpu.versions.cudnn === undefined || (!overlap && sizeOf(window) > 1);
  return [libraryFamily(gpu, { engine: 'cuBLASLt', route: 'patches', tries: worthTrying ? FEWER_TRIES : 0 }, plan)];
}
