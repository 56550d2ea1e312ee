// Operators whose elements follow from their positions.

import {
  accumulatorOf,
  add,
  axisOf,
  behindReshapes,
  cast,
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
  type Shape,
  sub,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, Rules } from './node.js';

function countOf([start, limit, delta]: readonly Scalar[], { dtype }: Value): number {
  if (Number(delta) === 0) invalid('range', 'delta cannot be 0');
  if (isFloat(dtype)) return Math.max(0, Math.ceil((Number(limit) - Number(start)) / Number(delta)));
  const [span, step] = [BigInt(limit) - BigInt(start), BigInt(delta)];
  return Math.max(0, Number((span + step - (step > 0 ? 1n : -1n)) / step));
}

/** A decoder's ranges are worked out on the host for each token, and most count from 0 by 1. */
function isFixedAt(value: Value, expected: number): boolean {
  const { op } = behindReshapes(value);
  return op.kind === 'literal' && !isFloat(value.dtype) && Number(op.value) === expected;
}

function range(node: LoweredNode): Value {
  if (node.inputs.some(({ size }) => size !== 1)) invalid('range', 'start, limit and delta must be single numbers');
  const bounds = [0, 1, 2].flatMap((index) => node.scalars(index) ?? []);
  // The start stays a value, so that ranges of one length share their kernels.
  const [start, , delta] = node.inputs.map((input) => cast(reshape(input, []), accumulatorOf(input.dtype)));
  const counts = cast(iota(countOf(bounds, start)), start.dtype);
  const steps = isFixedAt(node.inputs[2], 1) ? counts : mul(counts, delta);
  return cast(isFixedAt(node.inputs[0], 0) ? steps : add(steps, start), node.outputDtype);
}

/** For the matrices of `shape`, how far above the main diagonal each element lies. */
function diagonalsOf(op: string, shape: Shape): Value {
  if (shape.length < 2) invalid(op, 'it takes matrices');
  return cast(sub(positionsAlong(shape, -1), positionsAlong(shape, -2)), 'int64');
}

function oneHotOf(node: LoweredNode): Value {
  const [given, , values] = node.inputs;
  const depths = node.integers(1) ?? [];
  const depth = Math.trunc(depths[0]);
  if (depths.length !== 1 || !(depth > 0) || values.size !== 2) {
    invalid('oneHot', 'it needs one positive depth, and an off and an on value');
  }
  const whole = cast(given, 'int64');
  const axis = axisOf('oneHot', node.number('axis', -1), given.rank + 1);
  const indices = expandDims(node.since < 11 ? whole : fromEnd(whole, depth), axis);
  const [off, on] = [0, 1].map((index) => narrow(reshape(values, [2]), 0, index, 1));
  return where(equal(indices, cast(positionsAlong(indices.shape.with(axis, depth), axis), 'int64')), on, off);
}

export const PATTERNS: Rules = {
  Range: { hostInputs: [0, 1, 2], lower: range },
  EyeLike: {
    shapeOnly: true,
    lower: (node) => cast(equal(diagonalsOf('eyeLike', node.inputs[0].shape), node.number('k', 0)), node.outputDtype),
  },
  Trilu: {
    lower(node) {
      const [x] = node.inputs;
      const given = node.optional(1);
      const [diagonals, k] = [diagonalsOf('trilu', x.shape), given ? reshape(given, []) : 0];
      return where(node.flag('upper', true) ? lessEqual(k, diagonals) : lessEqual(diagonals, k), x, 0);
    },
  },
  OneHot: { hostInputs: [1], lower: oneHotOf },
};
