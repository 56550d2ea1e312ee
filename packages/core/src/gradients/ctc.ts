// Connectionist temporal classification. A target of S labels has 2S + 1 states: its labels, among blanks.

import { withinLimit } from '../limits.js';
import { gatherAlong } from '../ops/along-axis.js';
import { expandDims, narrow, padAxis, reverse, squeeze, stack } from '../ops/layout.js';
import { max, sum } from '../ops/statistics.js';
import {
  add,
  and,
  cast,
  equal,
  exp,
  less,
  log,
  maximum,
  mul,
  neg,
  notEqual,
  or,
  sub,
  where,
} from '../primitives/elementwise.js';
import { full, iota } from '../primitives/sources.js';
import { broadcastTo, concat, reshape } from '../primitives/views.js';
import type { Value } from '../value.js';
import { withGradient } from './hand-written.js';

/** Stands for log 0, from which a difference is never NaN. */
const NEVER = -1e30;

function logAddExp(terms: readonly Value[]): Value {
  const top = terms.reduce((a, b) => maximum(a, b));
  return add(top, log(terms.map((term) => exp(sub(term, top))).reduce((a, b) => add(a, b))));
}

/** Each state's neighbour that lies `by` places before it. */
const shifted = (x: Value, by: number, fill: number): Value => narrow(padAxis(x, 1, by, 0, fill), 1, 0, x.shape[1]);

/**
 * For each time, the log-probability of all paths that are in each state then, with that time's emission. Paths begin
 * as if they came from the state `first`, and wait there for as long as `isActive`, [time, batch, 1], is false.
 */
function pathSums(emissions: Value, states: Value, isActive: Value, first: Value): Value {
  const skips = notEqual(states, shifted(states, 2, -1));
  const [time, , count] = emissions.shape;
  let sums = where(equal(cast(iota(count), first.dtype), first), 0, full(states.shape, NEVER, emissions.dtype));
  const all = Array.from({ length: time }, (_, t) => {
    const at = (x: Value): Value => squeeze(narrow(x, 0, t, 1), [0]);
    const reached = logAddExp([sums, shifted(sums, 1, NEVER), where(skips, shifted(sums, 2, NEVER), NEVER)]);
    sums = where(at(isActive), add(reached, at(emissions)), sums);
    return sums;
  });
  return stack(all, 0);
}

/** Whether each time is within each sequence, as [time, batch, 1]. */
const activeAt = (time: number, frames: Value): Value =>
  less(reshape(cast(iota(time), frames.dtype), [time, 1, 1]), expandDims(frames, 1));

/** `emissions` is [time, batch, states], and `last` is the number of each sequence's last state, as [batch, 1]. */
function forward([emissions, states, frames, last]: readonly Value[]): Value[] {
  const [time, , count] = emissions.shape;
  const alphas = pathSums(emissions, states, activeAt(time, frames), full(last.shape, 0, last.dtype));
  const places = cast(iota(count), last.dtype);
  const isEnd = or(equal(places, last), equal(add(places, 1), last));
  const ends = where(isEnd, squeeze(narrow(alphas, 0, time - 1, 1), [0]), NEVER);
  const top = max(ends, [1], true);
  const likelihood = add(squeeze(top, [1]), log(sum(exp(sub(ends, top)), [1])));
  return [where(less(likelihood, NEVER / 2), Infinity, neg(likelihood)), alphas];
}

/** The gradient by an emission is minus the share of the paths that pass through it. */
function backward(dLosses: Value, inputs: readonly Value[]): Value {
  const [emissions, states, frames, last] = inputs;
  // The compiler merges this with the first description.
  const [losses, alphas] = forward(inputs);
  const [time, , count] = emissions.shape;
  const isActive = activeAt(time, frames);
  const flipped = pathSums(
    reverse(emissions, [0, 2]),
    reverse(states, [1]),
    reverse(isActive, [0]),
    sub(count - 1, last),
  );
  const through = add(sub(alphas, emissions), reverse(flipped, [0, 2]));
  const [loss, dLoss] = [losses, dLosses].map((x) => expandDims(x, 1));
  return where(and(isActive, notEqual(loss, Infinity)), mul(exp(add(through, loss)), neg(dLoss)), 0);
}

/**
 * −log of the probability of each sequence's labels, or Infinity, with no gradient, if its input is too short for them.
 * `logs` is [time, batch, classes], and `labels` is [batch, S], padded with any class. Nothing is checked.
 */
export function ctcLoss(logs: Value, labels: Value, frames: Value, counts: Value, blank: number): Value {
  const [time, batch] = logs.shape;
  if (withinLimit('ctcLoss', time, 'steps') === 0 || batch === 0)
    return where(equal(counts, 0), full([], 0, logs.dtype), Infinity);
  const blanks = (length: number): Value => full([batch, length], blank, labels.dtype);
  const pairs = reshape(stack([blanks(labels.shape[1]), labels], 2), [batch, 2 * labels.shape[1]]);
  const states = concat([pairs, blanks(1)], 1);
  const emissions = maximum(gatherAlong(logs, broadcastTo(states, [time, ...states.shape]), 2), NEVER);
  const inputs = [emissions, states, frames, expandDims(mul(counts, 2), 1)];
  return withGradient(
    'ctcLoss',
    inputs,
    (given) => forward(given).slice(0, 1),
    ([dLosses], given) => [backward(dLosses as Value, given)],
  )[0];
}
