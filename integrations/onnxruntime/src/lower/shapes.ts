// Operators that read shapes, or rearrange elements without choosing among them.

import {
  axesUpTo,
  axisOf,
  broadcastShapes,
  broadcastTo,
  concat,
  type Dim,
  type Dims,
  dim,
  expandDims,
  full,
  invalid,
  reshape,
  show,
  sizeOf,
  squeeze,
  tile,
  transpose,
  type Value,
} from '@sinter/core';
import { type LoweredNode, type Rules, scalarsOf } from './node.js';

function reshaped(node: LoweredNode): Value {
  const [x] = node.inputs;
  const special = (size: Dim): Dim => (dim.hint(size) <= 0 ? dim.pin(size) : size);
  const wanted = (node.sizes(1) ?? []).map(special);
  if (node.flag('allowzero')) return reshape(x, wanted);
  if (wanted.includes(0, x.rank)) invalid('reshape', `a 0 in ${show(wanted)} copies an axis that the input lacks`);
  const sizes = wanted.map((size, axis) => (dim.equal(size, 0) ? x.dims[axis] : size));
  if (!x.isEmpty || !wanted.includes(-1) || !sizes.some((size) => size !== -1 && dim.isZero(size)))
    return reshape(x, sizes);
  // An empty axis that is copied, such as a batch of none, leaves −1 to be worked out from the other axes.
  const others = (dims: Dims): number => sizeOf(dims.map(dim.pin).filter((size) => size > 0));
  return reshape(x, sizes.with(sizes.indexOf(-1), others(x.dims) / others(sizes)));
}

export const SHAPES: Rules = {
  Identity: { lower: ({ inputs: [x] }) => x },
  Shape: {
    shapeOnly: true,
    lower(node) {
      const sizes = node.inputs[0].dims.slice(node.number('start'), node.number('end'));
      return node.host.constant(sizes, [sizes.length], 'int64');
    },
  },
  Size: { shapeOnly: true, lower: ({ inputs: [x], host }) => host.constant([x.numel], [], 'int64') },
  ConstantOfShape: {
    hostInputs: [0],
    lower(node) {
      const fill = node.tensor('value');
      return full(node.sizes(0) ?? [], fill ? scalarsOf(fill)[0] : 0, node.outputDtype);
    },
  },
  Reshape: { since: 5, hostInputs: [1], lower: reshaped },
  Flatten: {
    lower(node) {
      const [x] = node.inputs;
      const named = node.number('axis', 1);
      const axis = named === x.rank ? named : axisOf('flatten', named, x.rank);
      return reshape(x, [dim.product(x.dims.slice(0, axis)), dim.product(x.dims.slice(axis))]);
    },
  },
  Squeeze: {
    hostInputs: [1],
    lower(node) {
      const axes = node.integers(1, 'axes');
      return squeeze(node.inputs[0], axes?.length ? axes : undefined);
    },
  },
  Unsqueeze: {
    hostInputs: [1],
    lower(node) {
      const [x] = node.inputs;
      const named = node.integers(1, 'axes') ?? [];
      const axes = named.map((axis) => axisOf('unsqueeze', axis, x.rank + named.length));
      if (new Set(axes).size < axes.length) invalid('unsqueeze', `the axes ${show(named)} repeat`);
      return axes.sort((a, b) => a - b).reduce((y, axis) => expandDims(y, axis), x);
    },
  },
  Transpose: {
    lower: (node) => transpose(node.inputs[0], node.numbers('perm') ?? axesUpTo(node.inputs[0].rank).reverse()),
  },
  Concat: { since: 4, lower: (node) => concat(node.inputs, node.number('axis', 0)) },
  Expand: {
    hostInputs: [1],
    lower: (node) => broadcastTo(node.inputs[0], broadcastShapes('expand', node.inputs[0].dims, node.sizes(1) ?? [])),
  },
  Tile: { since: 6, hostInputs: [1], lower: (node) => tile(node.inputs[0], node.sizes(1) ?? []) },
};
