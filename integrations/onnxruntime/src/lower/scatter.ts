// Operators that read or write elements at positions which are data.

import {
  add,
  allWithin,
  and,
  axisOf,
  broadcastTo,
  type Combiner,
  cast,
  check,
  concat,
  coordinateCountOf,
  dim,
  equalDims,
  expandDims,
  fromEnd,
  full,
  gatherBatched,
  invalid,
  iota,
  less,
  lessEqual,
  mod,
  moveAxis,
  positionsAlong,
  reshape,
  scalarOf,
  scatterAlong,
  scatterNd,
  show,
  showDims,
  sub,
  takeAlong,
  takeNd,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, NodeAttributes, Rule, Rules, UnclaimedNode } from './node.js';

const REDUCTIONS = new Map<string, Combiner | 'replace'>([
  ['none', 'replace'],
  ['add', 'sum'],
  ['mul', 'prod'],
  ['max', 'max'],
  ['min', 'min'],
]);

const reductionOf = (node: NodeAttributes): string => node.text('reduction', 'none');

const refuseReduction = (node: UnclaimedNode): string | false =>
  !REDUCTIONS.has(reductionOf(node)) && `its reduction is '${reductionOf(node)}'`;

function combinerOf(node: LoweredNode): Combiner | 'replace' {
  const how = REDUCTIONS.get(reductionOf(node)) as Combiner | 'replace';
  if (node.outputDtype !== 'bool') return how;
  if (how === 'sum') return 'max';
  return how === 'prod' ? 'min' : how;
}

/** The node's axis, and its indices with the negative ones counted from the end of that axis. */
function indicesAlong(op: string, node: LoweredNode): [Value, number] {
  const [x, indices] = node.inputs;
  const axis = axisOf(op, node.number('axis', 0), x.rank);
  return [fromEnd(indices, x.dims[axis]), axis];
}

/** The node's coordinates into the axes from `first` on, with the negative ones counted from the end. */
function coordinatesOf(op: string, node: LoweredNode, first: number): Value {
  const [x, indices] = node.inputs;
  const depth = coordinateCountOf(op, indices);
  if (first + depth > x.rank) invalid(op, `the indices ${show(indices.dims)} go deeper than ${show(x.dims)}`);
  const lengths = node.host.constant(x.dims.slice(first, first + depth), [depth], indices.dtype);
  return where(less(indices, 0), add(indices, lengths), indices);
}

function gatherCoordinates(node: LoweredNode): Value {
  const [x, indices] = node.inputs;
  const batchAxes = node.number('batch_dims', 0);
  const batch = x.dims.slice(0, batchAxes);
  if (batchAxes >= indices.rank || !equalDims(batch, indices.dims.slice(0, batchAxes))) {
    invalid('gatherNd', `the data and the indices must share ${batchAxes} batch axes`);
  }
  const column = indices.dims.with(-1, 1);
  const own = batch.map((_, axis) => broadcastTo(cast(positionsAlong(column, axis), indices.dtype), column));
  return takeNd(x, concat([...own, coordinatesOf('gatherNd', node, batchAxes)], -1));
}

const scatterElements: Rule = {
  refuse: refuseReduction,
  lower(node) {
    const [indices, axis] = indicesAlong('scatterElements', node);
    return scatterAlong(combinerOf(node), node.inputs[0], indices, node.inputs[2], axis);
  },
};

/** Each position of the cache looks up the update that lands on it, so the whole op is one kernel. */
function updatedCache(node: LoweredNode): Value {
  const [cache, update] = node.inputs;
  const axis = axisOf('tensorScatter', node.number('axis', -2), cache.rank);
  const [batch, room, length] = [cache.dims[0], cache.dims[axis], update.dims[axis]];
  const starts = node.optional(2) ?? full([batch], 0, 'int64');
  const fits = axis > 0 && dim.atMost(length, room) && equalDims(update.dims, cache.dims.with(axis, length));
  if (!fits || !equalDims(starts.dims, [batch])) {
    invalid(
      'tensorScatter',
      `the update must be a part of axis ${axis} of the cache, with a start for each of the batch`,
    );
  }
  if (update.isEmpty) return cache;
  const isCircular = node.text('mode', 'linear') === 'circular';
  const past = sub(cast(iota(room), 'int64'), expandDims(starts, 1));
  const offsets = isCircular ? mod(past, scalarOf(room, 'int64')) : past;
  const beside = cache.dims.map((size, i) => (i === 0 || i === axis ? size : 1));
  const isWritten = reshape(and(lessEqual(0, offsets), less(offsets, length)), beside);
  const y = where(isWritten, gatherBatched(update, offsets, axis, 1), cache);
  const message = `tensorScatter: ${length} positions from a given start leave axis ${axis} of ${showDims(cache.dims)}`;
  return isCircular ? y : check(y, allWithin(starts, dim.add(dim.sub(room, length), 1)), message);
}

function reversedSequences(node: LoweredNode): Value {
  const [x, lengths] = node.inputs;
  const [batchAxis, timeAxis] = [node.number('batch_axis', 1), node.number('time_axis', 0)];
  if (x.rank < 2 || batchAxis * timeAxis !== 0 || batchAxis + timeAxis !== 1) {
    invalid('reverseSequence', 'the batch and the time must be the first two axes');
  }
  const [batch, time] = [x.dims[batchAxis], x.dims[timeAxis]];
  if (!equalDims(lengths.dims, [batch])) invalid('reverseSequence', `it needs ${dim.hint(batch)} lengths`);
  const [steps, ends] = [cast(iota(time), lengths.dtype), expandDims(lengths, 1)];
  const sources = where(less(steps, ends), sub(sub(ends, 1), steps), steps);
  const y = moveAxis(gatherBatched(moveAxis(x, batchAxis, 0), sources, 1, 1), 0, batchAxis);
  return check(y, allWithin(lengths, dim.add(time, 1)), `reverseSequence: each length must be from 0 to ${time}`);
}

export const SCATTER: Rules = {
  GatherElements: { lower: (node) => takeAlong(node.inputs[0], ...indicesAlong('gatherElements', node)) },
  GatherND: { lower: gatherCoordinates },
  Scatter: scatterElements,
  ScatterElements: scatterElements,
  ScatterND: {
    refuse: refuseReduction,
    lower: (node) => scatterNd(combinerOf(node), node.inputs[0], coordinatesOf('scatterNd', node, 0), node.inputs[2]),
  },
  TensorScatter: {
    refuse(node) {
      const mode = node.text('mode', 'linear');
      return mode !== 'linear' && mode !== 'circular' && `its mode is '${mode}'`;
    },
    lower: updatedCache,
  },
  ReverseSequence: { lower: reversedSequences },
};
