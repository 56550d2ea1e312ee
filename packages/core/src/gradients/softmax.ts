import { accumulatorOf } from '../dtype.js';
import { gatherAlong, positionsAlong } from '../ops/along-axis.js';
import { expandDims, squeeze } from '../ops/layout.js';
import * as plain from '../ops/normalization.js';
import { inFullWidth, max, sum } from '../ops/statistics.js';
import { abs, add, cast, equal, exp, log, mul, sub, where, widen } from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import { unaryWithGradient, withGradient } from './hand-written.js';

/** The gradient of the scores whose softmax along `axis` is `weights`. */
export const softmaxGradient = (dy: Value, weights: Value, axis: number): Value =>
  mul(weights, sub(dy, sum(mul(dy, weights), [axis], true)));

export const softmax = (input: Value, axis: number): Value =>
  unaryWithGradient(
    ['softmax', axis],
    input,
    (x) => plain.softmax(x, axis),
    (dy, _, y) => inFullWidth(dy, (wide) => softmaxGradient(wide, widen(y), axis)),
  );

export const logSoftmax = (input: Value, axis: number): Value =>
  unaryWithGradient(
    ['logSoftmax', axis],
    input,
    (x) => plain.logSoftmax(x, axis),
    (dy, _, y) => inFullWidth(dy, (wide) => sub(wide, mul(exp(widen(y)), sum(wide, [axis], true)))),
  );

/** log Σ eˣ is `top` + `rest`. Adding the two would round away what matters beside a large `top`. */
function logSumExpParts(x: Value, axes: readonly number[]): { top: Value; rest: Value } {
  const highest = max(x, axes, true);
  const top = where(equal(abs(highest), Infinity), 0, highest);
  return { top, rest: log(sum(exp(sub(x, top)), axes, true)) };
}

function sharesOf(x: Value, axes: readonly number[]): Value {
  const { top, rest } = logSumExpParts(x, axes);
  return exp(sub(sub(x, top), rest));
}

/** log Σ eˣ over `axes`, which stay, with size 1. */
export const logSumExp = (input: Value, axes: readonly number[]): Value =>
  unaryWithGradient(
    ['logSumExp', axes],
    input,
    (x) =>
      inFullWidth(x, (wide) => {
        const { top, rest } = logSumExpParts(wide, axes);
        return add(top, rest);
      }),
    (dy, x) => inFullWidth(x, (wide) => mul(widen(dy), sharesOf(wide, axes))),
  );

/**
 * −log softmax(logits) at each of `classes`, in at least 32 bits. `classes` has every axis of the logits but `axis`,
 * and is not checked. Neither direction stores the probabilities.
 */
export function softmaxCrossEntropy(logits: Value, classes: Value, axis: number): Value {
  const isTarget = (x: Value, targets: Value): Value =>
    equal(positionsAlong(x.shape, axis), expandDims(cast(targets, 'int32'), axis));
  return withGradient(
    ['softmaxCrossEntropy', axis],
    [logits, classes],
    ([x, targets]) => {
      const { top, rest } = logSumExpParts(widen(x), [axis]);
      const picked = sub(widen(gatherAlong(x, expandDims(targets, axis), axis)), top);
      return [squeeze(sub(rest, picked), [axis])];
    },
    ([dy], [x, targets]) => {
      const excess = sub(sharesOf(widen(x), [axis]), cast(isTarget(x, targets), accumulatorOf(x.dtype)));
      return [cast(mul(excess, expandDims(dy as Value, axis)), x.dtype)];
    },
  )[0];
}
