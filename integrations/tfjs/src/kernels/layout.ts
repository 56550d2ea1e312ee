import {
  batchToSpace,
  cast,
  concat,
  depthToSpace,
  gather,
  mirrorPad,
  narrow,
  type Pads,
  pad,
  reshape,
  reverse,
  sizeOf,
  slice,
  sliceAt,
  spaceToBatch,
  split,
  squeeze,
  stack,
  tile,
  toChannelsFirst,
  toChannelsLast,
  transpose,
  type Value,
  withinLimit,
} from '@sinter/core';
import {
  type BatchToSpaceNDAttrs,
  backend_util,
  type ConcatAttrs,
  type DepthToSpaceAttrs,
  type ExpandDimsAttrs,
  type MirrorPadAttrs,
  type PackAttrs,
  type PadV2Attrs,
  type ReshapeAttrs,
  type ReverseAttrs,
  type SliceAttrs,
  type SpaceToBatchNDAttrs,
  type SplitVAttrs,
  type StridedSliceAttrs,
  slice_util,
  type TensorInfo,
  type TileAttrs,
  type TransposeAttrs,
  type UnpackAttrs,
  util,
} from '@tensorflow/tfjs-core';
import type { Inputs, KernelContext, KernelTable, TensorKernel } from '../kernel.js';
import { widerOf } from './dtypes.js';

/** Kernels that give their input's data a new shape. They serve every dtype, and record nothing. */
export const ALIASES: Readonly<Record<string, TensorKernel>> = {
  Identity: ({ x }, _, backend) => backend.alias(x as TensorInfo, (x as TensorInfo).shape),
  Reshape: (tensors, attrs: ReshapeAttrs, backend) => {
    const x = tensors.x as TensorInfo;
    const size = sizeOf(x.shape);
    const shape = util.inferFromImplicitShape(attrs.shape, size);
    if (sizeOf(shape) !== size) {
      const counts = `has ${sizeOf(shape)} elements and the old shape (${x.shape}) has ${size} elements`;
      throw new Error(`Reshape: the new shape (${shape}) ${counts}`);
    }
    return backend.alias(x, shape);
  },
  ExpandDims: (tensors, { dim }: ExpandDimsAttrs, backend) => {
    const x = tensors.input as TensorInfo;
    const rank = x.shape.length;
    if (dim < -rank - 1 || dim > rank) throw new Error(`ExpandDims: axis ${dim} is not in [${-rank - 1}, ${rank}]`);
    return backend.alias(x, x.shape.toSpliced(dim < 0 ? rank + dim + 1 : dim, 0, 1));
  },
};

/**
 * Whole rows of data that exists already are a batch, and the next step takes other rows. Any other slice, such as a
 * gate's part of a matmul, is the same each step and fuses best with a fixed start.
 */
function isBatch(x: Value, size: readonly number[], context: KernelContext): boolean {
  if (x.rank === 0 || size[0] === x.shape[0] || sizeOf(size) === 0) return false;
  const wholeRows = size.every((length, axis) => axis === 0 || length === x.shape[axis]);
  return wholeRows && context.backend.isEvaluatedData(context.tensors.x as TensorInfo);
}

/** Listing this many rows costs less than recording the arithmetic that counts them. */
const MAX_LISTED_ROWS = 1024;

/** Rows whose bounds are already checked, with the first one's position as data. */
function rowsFrom(x: Value, first: number, count: number, context: KernelContext): Value {
  if (count > MAX_LISTED_ROWS) return sliceAt(x, 0, context.scalar(first, 'int32'), count);
  const rows = new Int32Array(count);
  for (let i = 0; i < count; i++) rows[i] = first + i;
  return gather(x, context.data(rows, [count], 'int32'), 0);
}

const pairsOf = (lists: readonly number[][]): Pads => lists.map(([before, after]) => [before, after]);

function partsOf(inputs: Inputs): Value[] {
  const parts = Object.values(inputs);
  const dtype = parts.map((part) => part.dtype).reduce(widerOf);
  return parts.map((part) => cast(part, dtype));
}

export const LAYOUT: KernelTable = {
  Transpose: ({ x }, { perm }: TransposeAttrs) => transpose(x, perm),
  Reverse: ({ x }, { dims }: ReverseAttrs) => (x.rank === 0 ? x : reverse(x, util.parseAxisParam(dims, [...x.shape]))),
  Tile: ({ x }, { reps }: TileAttrs) => tile(x, reps),
  PadV2: ({ x }, { paddings, constantValue }: PadV2Attrs) => pad(x, paddings, constantValue),
  Concat: (inputs, { axis }: ConcatAttrs) => concat(partsOf(inputs), axis),
  Pack: (inputs, { axis }: PackAttrs) => stack(Object.values(inputs), axis),
  Unpack: ({ value }, { axis }: UnpackAttrs) =>
    Array.from({ length: withinLimit('unstack', value.shape.at(axis) as number, 'parts') }, (_, i) =>
      squeeze(narrow(value, axis, i, 1), [axis]),
    ),
  SplitV: ({ x }, { numOrSizeSplits, axis }: SplitVAttrs, context) => {
    const [along] = util.parseAxisParam(axis, [...x.shape]);
    withinLimit('split', typeof numOrSizeSplits === 'number' ? numOrSizeSplits : numOrSizeSplits.length, 'parts');
    return split(x, along, backend_util.prepareSplitSize(context.tensors.x as TensorInfo, numOrSizeSplits, along));
  },
  Slice: ({ x }, attrs: SliceAttrs, context) => {
    const tensor = context.tensors.x as TensorInfo;
    const [begin, size] = slice_util.parseSliceParams(tensor, attrs.begin, attrs.size);
    slice_util.assertParamsValid(tensor, begin, size);
    if (!isBatch(x, size, context)) return slice(x, begin, size);
    return rowsFrom(x, begin[0], size[0], context);
  },
  StridedSlice: ({ x }, attrs: StridedSliceAttrs) => {
    const { beginMask, endMask, ellipsisMask, newAxisMask, shrinkAxisMask } = attrs;
    const masks = [beginMask, endMask, ellipsisMask, newAxisMask, shrinkAxisMask] as const;
    const info = slice_util.sliceInfo([...x.shape], attrs.begin, attrs.end, attrs.strides, ...masks);
    if (info.isIdentity) return reshape(x, info.finalShape);
    const sizes = info.strides.map((step, axis) => Math.max(0, Math.ceil((info.end[axis] - info.begin[axis]) / step)));
    return reshape(slice(x, info.begin, sizes, info.strides), info.finalShape);
  },
  MirrorPad: ({ x }, { paddings, mode }: MirrorPadAttrs) => mirrorPad(x, paddings, mode),
  SpaceToBatchND: ({ x }, { blockShape, paddings }: SpaceToBatchNDAttrs) =>
    spaceToBatch(x, blockShape, pairsOf(paddings)),
  BatchToSpaceND: ({ x }, { blockShape, crops }: BatchToSpaceNDAttrs) => batchToSpace(x, blockShape, pairsOf(crops)),
  DepthToSpace: ({ x }, { blockSize, dataFormat }: DepthToSpaceAttrs) =>
    dataFormat === 'NCHW' ? toChannelsFirst(depthToSpace(toChannelsLast(x), blockSize)) : depthToSpace(x, blockSize),
};
