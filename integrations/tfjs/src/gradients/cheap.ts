import {
  div,
  fill,
  gather,
  greaterEqual,
  maximum,
  mul,
  reshape,
  type SumAttrs,
  scalar,
  step,
  sum,
  type Tensor,
  type TileAttrs,
  tile,
  util,
  where,
  zerosLike,
} from '@tensorflow/tfjs-core';
import { isBatchNormalized } from '../layers/normalization.js';
import type { GradientTable } from './rule.js';

/** Repeats the gradient of a reduction along the axes that were reduced. */
function spread(dy: Tensor, x: Tensor, { axis }: SumAttrs): Tensor {
  const axes = util.parseAxisParam(axis, x.shape);
  const kept = x.shape.map((size, i) => (axes.includes(i) ? 1 : size));
  const repeats = x.shape.map((size, i) => (axes.includes(i) ? size : 1));
  return x.size === 0 ? zerosLike(x) : tile(reshape(dy, kept), repeats);
}

/** tfjs's own fill tensors on the host, or record a kernel for each repeat. */
export const CHEAP: GradientTable = {
  Sum: {
    inputsToSave: ['x'],
    gradFunc: (dy, [x], attrs: SumAttrs) => ({ x: () => spread(dy, x, attrs) }),
  },

  Mean: {
    inputsToSave: ['x'],
    gradFunc: (dy, [x], attrs: SumAttrs) => ({ x: () => spread(div(dy, x.size / dy.size), x, attrs) }),
  },

  Tile: {
    inputsToSave: ['x'],
    gradFunc: (dy, [x], { reps }: TileAttrs) => ({
      x() {
        const parted = x.shape.flatMap((size, axis) => [reps[axis], size]);
        const repeatAxes = x.shape.map((_, axis) => 2 * axis);
        return sum(reshape(dy, parted), repeatAxes);
      },
    }),
  },

  // Either side of a ReLU gives its slope. The output is in memory anyway, where the input would be stored only for
  // this. After a batch norm the input is better still: it follows from what that layer's gradient reads.
  Relu: {
    inputsToSave: ['x'],
    outputsToSave: [true],
    gradFunc: (dy, [x, y]) => ({ x: () => mul(dy, step(isBatchNormalized(x) ? x : y)) }),
  },

  OneHot: {
    inputsToSave: ['indices'],
    gradFunc: (_, [indices]) => ({ indices: () => fill(indices.shape, 0, 'float32') }),
  },

  UnsortedSegmentSum: {
    inputsToSave: ['segmentIds'],
    gradFunc: (dy, [ids]) => ({
      x() {
        const zero = scalar(0, 'int32');
        const rows = gather(dy, maximum(ids, zero));
        const counted = rows.shape.map((size, axis) => (axis < ids.rank ? size : 1));
        return where(reshape(greaterEqual(ids, zero), counted), rows, zerosLike(rows));
      },
    }),
  },
};
