import {
  add,
  all,
  allWithin,
  axisOf,
  broadcastTo,
  cast,
  check,
  type DType,
  equal,
  full,
  gatherBatched,
  invalid,
  iota,
  less,
  lessEqual,
  literal,
  mul,
  oneHot,
  or,
  padAxis,
  reshape,
  SinterError,
  scatter,
  scatterNd,
  segmentSum,
  show,
  takeNd,
  type Value,
  where,
} from '@sinter/core';
import {
  backend_util,
  type DenseBincountAttrs,
  type GatherV2Attrs,
  type OneHotAttrs,
  type ScatterNdAttrs,
  type SparseToDenseAttrs,
  type TensorInfo,
  type UnsortedSegmentSumAttrs,
} from '@tensorflow/tfjs-core';
import type { KernelTable, Lowering } from '../kernel.js';
import { asNumber } from './dtypes.js';

const { collectGatherOpShapeInfo } = backend_util.segment_util;

const asIndices = (x: Value): Value => cast(x, 'int32');

/** The scatters take a vector or a scalar as indices into the first axis. */
const asCoordinates = (indices: Value): Value =>
  asIndices(indices.rank > 1 ? indices : reshape(indices, [indices.size, 1]));

const gatherKernel: Lowering<GatherV2Attrs> = ({ x, indices }, { axis, batchDims }, { backend, tensors }) => {
  const along = axisOf('GatherV2', axis ?? 0, x.rank);
  // This gives tfjs's own messages for batch axes that do not fit.
  if (batchDims) collectGatherOpShapeInfo(tensors.x as TensorInfo, tensors.indices as TensorInfo, along, batchDims);
  const result = gatherBatched(
    x,
    asIndices(indices),
    along,
    batchDims < 0 ? batchDims + indices.rank : (batchDims ?? 0),
  );
  const length = x.shape[along];
  const known = backend.peek(tensors.indices as TensorInfo) as Int32Array | undefined;
  if (!known) {
    const message = `GatherV2: an index is not in [0, ${length - 1}], gathering from ${show(x.shape)}`;
    return check(result, allWithin(asIndices(indices), length), message);
  }
  const stray = known.find((index) => index < 0 || index >= length);
  if (stray === undefined) return result;
  throw new SinterError('INDEX_OUT_OF_RANGE', `GatherV2: the index value ${stray} is not in [0, ${length - 1}]`);
};

/** Counts along the last axis of a vector or a matrix. Empty weights stand for ones. */
const bincount: Lowering<DenseBincountAttrs> = ({ x, weights }, { size, binaryOutput }, { name }) => {
  if (x.rank > 2) invalid(name, `the input must have rank 2 at most, not ${show(x.shape)}`);
  const rows = x.rank === 2 ? x.shape[0] : 1;
  const starts = x.rank === 2 ? mul(reshape(iota(rows), [rows, 1]), size) : 0;
  const bins = reshape(where(less(x, size), add(x, starts), -1), [x.size]);
  const amounts = binaryOutput || weights.size === 0 ? full([x.size], 1, weights.dtype) : reshape(weights, [x.size]);
  const counts = scatter(binaryOutput ? 'max' : 'sum', full([rows * size], 0, weights.dtype), bins, amounts);
  const shaped = reshape(counts, x.rank === 2 ? [rows, size] : [size]);
  return check(shaped, all(lessEqual(0, x)), `${name}: Input x must be non-negative!`);
};

export const INDEXING: KernelTable = {
  GatherV2: gatherKernel,
  GatherNd: ({ params, indices }) => takeNd(params, indices),
  ScatterNd: ({ indices, updates }, { shape }: ScatterNdAttrs) => {
    const combiner = updates.dtype === 'bool' ? 'max' : 'sum';
    return scatterNd(combiner, full(shape, 0, updates.dtype), asCoordinates(indices), updates);
  },
  TensorScatterUpdate: ({ tensor, indices, updates }) => scatterNd('replace', tensor, asCoordinates(indices), updates),
  SparseToDense: ({ sparseIndices, sparseValues, defaultValue }, { outputShape }: SparseToDenseAttrs) => {
    const coordinates = asCoordinates(sparseIndices);
    const updates = broadcastTo(sparseValues, [coordinates.shape[0]]);
    return scatterNd('replace', broadcastTo(defaultValue, outputShape), coordinates, updates);
  },
  UnsortedSegmentSum: ({ x, segmentIds }, { numSegments }: UnsortedSegmentSumAttrs) =>
    segmentSum(asNumber(x), asIndices(segmentIds), numSegments),
  Bincount: ({ x, weights }, attrs: DenseBincountAttrs, context) =>
    bincount({ x: reshape(x, [x.size]), weights }, attrs, context),
  DenseBincount: bincount,
  OneHot: ({ indices }, { depth, onValue, offValue, dtype }: OneHotAttrs) =>
    oneHot(asIndices(indices), depth, literal(onValue, dtype as DType), offValue),
  Diag: ({ x }) => reshape(oneHot(iota(x.size), x.size, reshape(x, [x.size]), 0), [...x.shape, ...x.shape]),
  BroadcastArgs: ({ s0, s1 }) => {
    const rank = Math.max(s0.size, s1.size);
    const [a, b] = [s0, s1].map((shape) => padAxis(shape, 0, rank - shape.size, 0, 1));
    const agree = all(or(equal(a, b), or(equal(a, 1), equal(b, 1))));
    return check(where(equal(a, 1), b, a), agree, 'BroadcastArgs: the shapes could not be broadcast together');
  },
};
