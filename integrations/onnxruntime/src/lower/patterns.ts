// Operators whose elements follow from their positions.

import {
  accumulatorOf,
  add,
  axisOf,
  behindReshapes,
  cast,
  type Dim,
  type Dims,
  dim,
  equal,
  expandDims,
  fromEnd,
  invalid,
  iota,
  isFloat,
  lessEqual,
  mul,
  narrow,
  positionsAlong,
  reshape,
  type Scalar,
  sub,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, Rules } from './node.js';

/** How many steps of `delta` start before `limit`, for integers of which some are symbolic. */
function stepsBetween([start, limit, delta]: Dims): Dim {
  if (dim.equal(delta, 0)) invalid('range', 'delta cannot be 0');
  const sign = dim.less(delta, 0) ? -1 : 1;
  const span = dim.mul(dim.sub(limit, start), sign);
  return dim.atMost(span, 0) ? 0 : dim.ceilDiv(span, dim.mul(delta, sign));
}

function countOf(node: LoweredNode): Dim {
  const bounds = [0, 1, 2].flatMap((index) => node.elements(index) ?? []);
  const sizes = bounds.map((bound) => (dim.isSymbolic(bound) ? bound : Number(bound)));
  if (bounds.some(dim.isSymbolic) && bounds.every((bound) => node.host.isWhole(bound))) return stepsBetween(sizes);
  if (dim.hint(sizes[2]) === 0) invalid('range', 'delta cannot be 0');
  if (isFloat(node.outputDtype)) {
    return dim.derive('range', (start, limit, delta) => Math.max(0, Math.ceil((limit - start) / delta)), sizes);
  }
  const [start, limit, step] = (bounds as Scalar[]).map(BigInt);
  return Math.max(0, Number((limit - start + step - (step > 0 ? 1n : -1n)) / step));
}

/** Most ranges count from 0 by 1. */
function isFixedAt(value: Value, expected: number): boolean {
  const { op } = behindReshapes(value);
  return op.kind === 'literal' && !isFloat(value.dtype) && Number(op.value) === expected;
}

function range(node: LoweredNode): Value {
  if (node.inputs.some(({ size }) => size !== 1)) invalid('range', 'start, limit and delta must be single numbers');
  // The start stays a value, so that ranges of one length share their kernels.
  const [start, , delta] = node.inputs.map((input) => cast(reshape(input, []), accumulatorOf(input.dtype)));
  const counts = cast(iota(countOf(node)), start.dtype);
  const steps = isFixedAt(node.inputs[2], 1) ? counts : mul(counts, delta);
  return cast(isFixedAt(node.inputs[0], 0) ? steps : add(steps, start), node.outputDtype);
}

/** For the matrices of `shape`, how far above the main diagonal each element lies. */
function diagonalsOf(op: string, shape: Dims): Value {
  if (shape.length < 2) invalid(op, 'it takes matrices');
  return cast(sub(positionsAlong(shape, -1), positionsAlong(shape, -2)), 'int64');
}

function oneHotOf(node: LoweredNode): Value {
  const [given, , values] = node.inputs;
  const depths = node.sizes(1) ?? [];
  const depth = dim.isSymbolic(depths[0]) ? depths[0] : Math.trunc(depths[0]);
  if (depths.length !== 1 || !dim.less(0, depth) || !dim.equal(values.numel, 2)) {
    invalid('oneHot', 'it needs one positive depth, and an off and an on value');
  }
  const whole = cast(given, 'int64');
  const axis = axisOf('oneHot', node.number('axis', -1), given.rank + 1);
  const indices = expandDims(node.since < 11 ? whole : fromEnd(whole, depth), axis);
  const [off, on] = [0, 1].map((index) => narrow(reshape(values, [2]), 0, index, 1));
  return where(equal(indices, cast(positionsAlong(indices.dims.with(axis, depth), axis), 'int64')), on, off);
}

export const PATTERNS: Rules = {
  Range: { hostInputs: [0, 1, 2], lower: range },
  EyeLike: {
    shapeOnly: true,
    lower: (node) => cast(equal(diagonalsOf('eyeLike', node.inputs[0].dims), node.number('k', 0)), node.outputDtype),
  },
  Trilu: {
    lower(node) {
      const [x] = node.inputs;
      const given = node.optional(1);
      const [diagonals, k] = [diagonalsOf('trilu', x.dims), given ? reshape(given, []) : 0];
      return where(node.flag('upper', true) ? lessEqual(k, diagonals) : lessEqual(diagonals, k), x, 0);
    },
  },
  OneHot: { hostInputs: [1], lower: oneHotOf },
};
