import {
  expandDims,
  fill,
  pad,
  reshape,
  reverse,
  type StridedSliceAttrs,
  scatterND,
  slice,
  slice_util,
  type Tensor,
} from '@tensorflow/tfjs-core';
import type { GradientTable } from './rule.js';

function padAxis(x: Tensor, axis: number, before: number, after: number): Tensor {
  const pads = x.shape.map((_, i): [number, number] => (i === axis ? [before, after] : [0, 0]));
  return before + after === 0 ? x : pad(x, pads);
}

/** Puts the elements of an axis back `stride` apart from `start`, among `length` zeros. */
function unslice(dy: Tensor, axis: number, start: number, stride: number, length: number): Tensor {
  const count = dy.shape[axis];
  if (stride < 0) return unslice(reverse(dy, axis), axis, start + (count - 1) * stride, -stride, length);
  const reach = (count - 1) * stride + 1;
  let spaced = dy;
  if (reach > count) {
    const gapped = padAxis(expandDims(dy, axis + 1), axis + 1, 0, stride - 1);
    spaced = slice(reshape(gapped, dy.shape.with(axis, count * stride)), 0, dy.shape.with(axis, reach));
  }
  return padAxis(spaced, axis, start, length - start - reach);
}

function stridedSliceGradient(dy: Tensor, x: Tensor, attrs: StridedSliceAttrs): Tensor {
  if (dy.size === 0) return fill(x.shape, 0, 'float32');
  const { begin, end, strides } = slice_util.sliceInfo(
    x.shape,
    attrs.begin,
    attrs.end,
    attrs.strides,
    attrs.beginMask,
    attrs.endMask,
    attrs.ellipsisMask,
    attrs.newAxisMask,
    attrs.shrinkAxisMask,
  );
  const counts = x.shape.map((_, axis) => Math.ceil((end[axis] - begin[axis]) / strides[axis]));
  return x.shape.reduce(
    (dx, length, axis) => unslice(dx, axis, begin[axis], strides[axis], length),
    reshape(dy, counts),
  );
}

export const INDEXING: GradientTable = {
  GatherNd: {
    inputsToSave: ['params', 'indices'],
    gradFunc: (dy, [params, indices]) => ({
      params() {
        if (dy.size === 0) return fill(params.shape, 0, 'float32');
        const depth = indices.shape[indices.rank - 1];
        return scatterND(reshape(indices, [-1, depth]), reshape(dy, [-1, ...params.shape.slice(depth)]), params.shape);
      },
      indices: () => fill(indices.shape, 0, 'float32'),
    }),
  },

  StridedSlice: {
    inputsToSave: ['x'],
    gradFunc: (dy, [x], attrs: StridedSliceAttrs) => ({ x: () => stridedSliceGradient(dy, x, attrs) }),
  },
};
