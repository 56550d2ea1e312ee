// Gradients of the primitives that only move elements.

import { clamp } from '../ops/arithmetic.js';
import { sumToShape } from '../ops/batch-statistics.js';
import { segmentSum } from '../ops/gathers.js';
import { expandDims, moveAxis, narrow, padAxis, reverse } from '../ops/layout.js';
import { check } from '../primitives/indexing.js';
import { reshape, slice, transpose } from '../primitives/views.js';
import { fold, spatialOf, unfold } from '../primitives/windows.js';
import { inversePermutation } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import type { Rules } from './rule.js';

/** Puts the elements of one axis back `step` apart from `start`, among zeros, in an axis of `length`. */
function spreadOut(dy: Value, axis: number, start: number, step: number, length: number): Value {
  const count = dy.shape[axis];
  if (step < 0) return spreadOut(reverse(dy, [axis]), axis, start + (count - 1) * step, -step, length);
  const span = (count - 1) * step + 1;
  const spaced = (): Value =>
    reshape(padAxis(expandDims(dy, axis + 1), axis + 1, 0, step - 1), dy.shape.with(axis, count * step));
  return padAxis(step === 1 ? dy : narrow(spaced(), axis, 0, span), axis, start, length - start - span);
}

export const MOVEMENT_RULES: Rules<
  'reshape' | 'broadcast' | 'transpose' | 'slice' | 'pad' | 'concat' | 'unfold' | 'fold' | 'gather' | 'check'
> = {
  reshape: (dy, { inputs: [x] }) => reshape(dy, x.shape),
  broadcast: (dy, { inputs: [x] }) => sumToShape(dy, x.shape),
  transpose: (dy, { op }) => transpose(dy, inversePermutation(op.order)),
  slice: (dy, { op, inputs: [x] }) =>
    x.shape.reduce((dx, length, axis) => spreadOut(dx, axis, dim.pin(op.starts[axis]), op.steps[axis], length), dy),
  pad(dy, { op, inputs: [x] }) {
    const starts = op.pads.map(([before]) => before);
    return slice(dy, starts, x.shape);
  },
  concat(dy, { op: { axis }, inputs }, index) {
    const start = inputs.slice(0, index).reduce((total, { shape }) => total + shape[axis], 0);
    return narrow(dy, axis, start, inputs[index].shape[axis]);
  },
  unfold: (dy, { op, inputs: [x] }) => fold(dy, spatialOf(x.shape), op),
  fold: (dy, { op, inputs: [windows] }) => unfold(dy, windows.shape.slice(dy.rank - 1, -1), op),
  gather(dy, { op: { axis }, inputs: [x, indices] }) {
    const length = x.shape[axis];
    const rows = moveAxis(reshape(dy, x.shape.with(axis, indices.size)), axis, 0);
    return moveAxis(segmentSum(rows, reshape(clamp(indices, 0, length - 1), [indices.size]), length), 0, axis);
  },
  // The gradient of a result that a bad index has spoilt is spoilt too.
  check: (dy, { op, inputs }) => check(dy, inputs[1], op.message, op.code),
};
