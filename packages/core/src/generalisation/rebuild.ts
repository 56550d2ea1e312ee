// Graphs with other sizes in place of theirs.

import type { Coroutine } from '../coroutine.js';
import { bytesPer, type DType } from '../dtype.js';
import type { Graph } from '../graph.js';
import { type FlatGraph, inOrder } from '../graph.js';
import { type Convolution, hasSymbolicAttributes, isContraction, type MathMode, type Op, type Pads } from '../op.js';
import { fusedAttentionGradient } from '../primitives/attention-gradient.js';
import { dequantizeBlocks } from '../primitives/block-quantized.js';
import { batchedMatmul, byteConv, type ConvOptions, conv, convData, convFilter } from '../primitives/contractions.js';
import { cast, elementwise } from '../primitives/elementwise.js';
import { check, gather, scatter } from '../primitives/indexing.js';
import { stateScan } from '../primitives/linear-attention.js';
import { argsort, reduce, scan } from '../primitives/reductions.js';
import { full, iota, literal, random, scalarOf } from '../primitives/sources.js';
import { append, broadcastTo, concat, pad, reshape, slice, transpose } from '../primitives/views.js';
import { fold, spatialOf, unfold } from '../primitives/windows.js';
import { axesUpTo, equalDims, sameShape } from '../shape.js';
import type { Binding } from '../symbolic/binding.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import { parameter, Value } from '../value.js';

/** The sizes among an op's attributes, which are not its result's own. */
export function offsetsOf(op: Op): Dims {
  if (op.kind === 'slice') return op.starts;
  if (op.kind === 'size') return [op.value];
  if (op.kind === 'kernel') return [op.gridSize];
  return 'pads' in op ? op.pads.flat() : [];
}

const paired = <Size extends Dim>(sizes: readonly Size[]): Pads<Size> =>
  axesUpTo(sizes.length / 2).map((axis) => [sizes[2 * axis], sizes[2 * axis + 1]]);

/** The converse of `offsetsOf`, for plain numbers. */
export function withOffsets(op: Op, offsets: readonly number[]): Op {
  if (op.kind === 'slice') return { ...op, starts: offsets };
  if (op.kind === 'size') return { kind: 'literal', value: offsets[0] };
  if (op.kind === 'kernel') return { ...op, gridSize: offsets[0] };
  return 'pads' in op ? { ...op, pads: paired(offsets) } : op;
}

/** Whether a primitive is told its result's sizes. The others derive them from their inputs. */
export const takesDims = ({ kind }: Op): boolean =>
  ['parameter', 'iota', 'random', 'reshape', 'broadcast', 'slice', 'fold', 'convData', 'convFilter', 'kernel'].includes(
    kind,
  );

/** A constructor's contraction, with a `math` that its options cannot give. */
const withMath = (value: Value, math: MathMode): Value =>
  isContraction(value.op) && value.op.math !== math
    ? new Value({ ...value.op, math }, value.inputs, value.dims, value.dtype)
    : value;

/**
 * A primitive made again by its constructor, which derives the result's sizes and guards what they must satisfy.
 * `offsets` replace those of `offsetsOf`. `dims` is read only if the op `takesDims`.
 */
export function rebuilt(op: Op, dtype: DType, inputs: readonly Value[], dims: Dims, offsets: Dims): Value {
  const [x, y, z] = inputs;
  const convolution = (given: Convolution): ConvOptions => ({
    ...given,
    pads: paired(offsets),
    exact: given.math === 'exact',
  });
  switch (op.kind) {
    case 'parameter':
      return parameter({ dims, dtype }, op.role);
    case 'literal':
      return literal(op.value, dtype);
    case 'size':
      return scalarOf(offsets[0], dtype);
    case 'iota':
      return iota(dims[0]);
    case 'random':
      return random(x, dims);
    case 'elementwise':
      return elementwise(op.name, inputs);
    case 'cast':
      return cast(x, dtype);
    case 'reshape':
      return reshape(x, dims);
    case 'broadcast':
      return broadcastTo(x, dims);
    case 'transpose':
      return transpose(x, op.order);
    case 'slice':
      return slice(x, offsets, dims, op.steps);
    case 'pad':
      return pad(x, paired(offsets), op.fill);
    case 'concat':
      if (!op.grows) return concat(inputs, op.axis);
      return y ? append(x, y) : append(full(x.dims.with(0, 0), 0, dtype), x);
    case 'dequantize':
      return dequantizeBlocks({ ...op, packed: x, scales: y, zeros: z });
    case 'unfold':
      return unfold(x, dims.slice(x.rank - 1, -1).map(dim.pin), { ...op, pads: paired(offsets) }, op.fill);
    case 'fold':
      return fold(x, spatialOf(dims), { ...op, pads: paired(offsets) });
    case 'reduce':
      return reduce(op.reducer, x, op.axes);
    case 'scan':
      return scan(op.combiner, x, op.axis);
    case 'stateScan':
      return stateScan(inputs, op);
    case 'argsort':
      return argsort(x, op.descending);
    case 'gather':
      return gather(x, y, op.axis);
    case 'scatter':
      return scatter(op.combiner, x, y, z);
    case 'check':
      return check(x, y, op.message, op.code);
    case 'kernel':
      return new Value({ ...op, gridSize: offsets[0] }, inputs, dims, dtype);
    case 'attentionGradient':
      for (const { dims: own } of inputs) equalDims([own[0], own[2], own[3]], x.dims.toSpliced(1, 1));
      return fusedAttentionGradient(inputs, op);
    case 'matmul':
      if (!op.float8) return withMath(batchedMatmul(x, y, op), op.math);
      break;
    case 'conv':
      if (bytesPer(x.dtype) === 1) return byteConv(x, y, { ...op, ...convolution(op) });
      return withMath(conv(x, y, convolution(op)), op.math);
    case 'convData':
      return withMath(convData(x, y, dims, convolution(op)), op.math);
    case 'convFilter':
      return withMath(convFilter(x, y, dims, convolution(op)), op.math);
  }
  // The rest need a library's plan for their very sizes.
  const pinned = inputs.map((input) => reshape(input, input.dims.map(dim.pin)));
  return new Value(op, pinned, dims.map(dim.pin), dtype);
}

/**
 * A graph that no pass has seen, with `replace` applied to each symbolic size, and made again through the constructors.
 * Parts that have none are kept.
 */
export function* withDims(graph: Graph, replace: (size: Dim) => Dim): Coroutine<Graph> {
  const copies = new Map<Value, Value>();
  const current = (value: Value): Value => copies.get(value) ?? value;
  for (const value of inOrder([...graph.parameters, ...graph.outputs])) {
    const { op, dtype } = value;
    const [inputs, dims, offsets] = [value.inputs.map(current), value.dims.map(replace), offsetsOf(op).map(replace)];
    const isSame = sameShape(dims, value.dims) && sameShape(offsets, offsetsOf(op));
    if (isSame && inputs.every((input, i) => input === value.inputs[i])) continue;
    copies.set(value, reshape(rebuilt(op, dtype, inputs, dims, offsets), dims));
    yield;
  }
  return { parameters: graph.parameters.map(current), outputs: graph.outputs.map(current) };
}

/** A step's body at the sizes of one run. Nothing is simplified, so it has the same nodes. */
export function boundGraph(graph: FlatGraph, binding: Binding): FlatGraph {
  const opOf = (op: Op): Op => (hasSymbolicAttributes(op) ? withOffsets(op, binding.shapeOf(offsetsOf(op))) : op);
  const nodes = graph.nodes.map((node) => ({ ...node, op: opOf(node.op), dims: binding.shapeOf(node.dims) }));
  return { ...graph, nodes };
}
