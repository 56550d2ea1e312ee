import { type Graph, rewrite } from '../graph.js';
import { cast, elementwise } from '../primitives/elementwise.js';
import { isArgReducer, reduce } from '../primitives/reductions.js';
import { concat, pad, reshape, slice, transpose } from '../primitives/views.js';
import { inversePermutation, sameShape, withRank } from '../shape.js';
import type { Value } from '../value.js';
import { mergeTranspose } from './simplify.js';

const orderOf = ({ op }: Value): readonly number[] | undefined => (op.kind === 'transpose' ? op.order : undefined);

/** Whether a value is made from smaller ones by broadcasting, so that it costs the same in any order of axes. */
function isSpread({ op, inputs, numel }: Value, depth = 3): boolean {
  const pointwise = op.kind === 'cast' || op.kind === 'elementwise';
  return (
    op.kind === 'broadcast' ||
    (pointwise && depth > 0 && inputs.every((x) => x.numel !== numel || isSpread(x, depth - 1)))
  );
}

/** The op of `value`, applied before the transpose `order` instead of after it. */
function beforeTranspose(value: Value, order: readonly number[]): Value | undefined {
  const { op } = value;
  const inverse = inversePermutation(order);
  const moved = <Item>(list: readonly Item[]): Item[] => inverse.map((axis) => list[axis]);
  const inputs = (): Value[] =>
    value.inputs.map((input) =>
      input.rank === 0 ? input : mergeTranspose(reshape(input, withRank(input.dims, order.length)), inverse),
    );
  const agrees = (input: Value): boolean =>
    input.invariant || isSpread(input) || sameShape(orderOf(input) ?? [], order);
  switch (op.kind) {
    case 'cast':
      return cast(inputs()[0], value.dtype);
    case 'elementwise': {
      const movable = value.inputs.every((input) => input.numel !== value.numel || agrees(input));
      return movable ? elementwise(op.name, inputs()) : undefined;
    }
    case 'concat':
      return value.inputs.every(agrees) ? concat(inputs(), order[op.axis]) : undefined;
    case 'pad':
      return pad(inputs()[0], moved(op.pads), op.fill);
    case 'slice':
      return slice(inputs()[0], moved(op.starts), moved(value.dims), moved(op.steps));
    case 'reduce': {
      // A position among several axes depends on their order.
      if (isArgReducer(op.reducer) && op.axes.length > 1) return undefined;
      const axes = op.axes.map((axis) => order[axis]);
      return reduce(op.reducer, inputs()[0], axes);
    }
    default:
      return undefined;
  }
}

/**
 * Convolution and pooling are channels-last, so a channels-first model has a transpose on each side of every one. This
 * pass moves transposes later, through the ops in between, until they meet and cancel.
 */
export function propagateChannelsLast(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    if (value.op.kind === 'transpose') return mergeTranspose(value.inputs[0], value.op.order);
    if (value.op.kind === 'reshape') return reshape(value.inputs[0], value.dims);
    const leads = (input: Value): boolean =>
      input.op.kind === 'transpose' &&
      input.rank === value.rank &&
      input.invariant === value.invariant &&
      (value.op.kind !== 'elementwise' || input.numel === value.numel);
    const leader = value.inputs.find(leads);
    const order = leader && orderOf(leader);
    const sunk = order && beforeTranspose(value, order);
    return sunk ? transpose(sunk, order) : value;
  });
}
