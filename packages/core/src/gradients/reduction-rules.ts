// Gradients of the primitives that combine many elements into one.

import { greater, isNotANumber } from '../ops/arithmetic.js';
import { cumulative } from '../ops/cumulative.js';
import { segmentSum } from '../ops/gathers.js';
import { inFullWidth } from '../ops/statistics.js';
import { and, cast, div, equal, less, lessEqual, mul, or, where } from '../primitives/elementwise.js';
import { gather, scatter } from '../primitives/indexing.js';
import { reduce, scan } from '../primitives/reductions.js';
import { iota } from '../primitives/sources.js';
import { broadcastTo, reshape } from '../primitives/views.js';
import type { Value } from '../value.js';
import type { Recorded, Rules } from './rule.js';

const counted = (condition: Value): Value => cast(condition, 'int32');
const won = (x: Value, winner: Value): Value => or(equal(x, winner), isNotANumber(x));
const zerosIn = (x: Value): Value => counted(equal(x, 0));
const zerosAsOnes = (x: Value): Value => where(equal(x, 0), 1, x);
const sumsFromEnd = (x: Value, axis: number): Value => cumulative('sum', x, axis, { reverse: true });

/** The product of a factor's fellows, from the product of all factors but the zeros, and the number of those. */
const productOfOthers = (x: Value, product: Value, zeros: Value): Value =>
  where(greater(zeros, zerosIn(x)), 0, div(product, zerosAsOnes(x)));

const share = (dy: Value, winners: Value): Value => inFullWidth(dy, (wide) => div(wide, cast(winners, wide.dtype)));

function runningProductGradient(dy: Value, x: Value, y: Value, axis: number): Value {
  const zerosSoFar = scan('sum', zerosIn(x), axis);
  const isFirstZero = and(equal(x, 0), equal(zerosSoFar, 1));
  const atFirstZero = sumsFromEnd(mul(dy, scan('prod', where(isFirstZero, 1, x), axis)), axis);
  const beforeIt = div(sumsFromEnd(mul(dy, y), axis), zerosAsOnes(x));
  return where(equal(zerosSoFar, 0), beforeIt, where(isFirstZero, atFirstZero, 0));
}

function runningWinnerGradient(dy: Value, x: Value, y: Value, axis: number): Value {
  const positions = reshape(iota(x.size), x.shape);
  const winners = scan('max', where(won(x, y), positions, 0), axis);
  return reshape(segmentSum(dy, winners, x.size), x.shape);
}

function scatterGradient(dy: Value, { op, inputs, y }: Recorded<'scatter'>, index: number): Value {
  const [base, indices, updates] = inputs;
  const lands = and(lessEqual(0, indices), less(indices, base.shape[0]));
  const forUpdates = (rows: Value): Value => (index === 0 ? rows : gather(rows, indices, 0));
  const total = (ofBase: Value, ofUpdates: Value): Value => scatter('sum', ofBase, indices, ofUpdates);
  let gradient = forUpdates(dy);
  if (op.combiner === 'prod') {
    const product = scatter('prod', zerosAsOnes(base), indices, zerosAsOnes(updates));
    const zeros = total(zerosIn(base), zerosIn(updates));
    gradient = mul(gradient, productOfOthers(inputs[index], forUpdates(product), forUpdates(zeros)));
  } else if (op.combiner !== 'sum') {
    const winners = total(counted(won(base, y)), counted(won(updates, gather(y, indices, 0))));
    gradient = where(won(inputs[index], forUpdates(y)), forUpdates(share(dy, winners)), 0);
  }
  const rows = updates.shape.map((size, axis) => (axis === 0 ? size : 1));
  return index === 0 ? gradient : where(reshape(lands, rows), gradient, 0);
}

/** Equal winners of a maximum or a minimum share its gradient. In a running one, the last of them takes it. */
export const REDUCTION_RULES: Rules<'reduce' | 'scan' | 'scatter'> = {
  reduce(dy, { op: { reducer, axes }, inputs: [x], y }) {
    if (reducer === 'sum') return broadcastTo(dy, x.shape);
    if (reducer === 'prod') {
      return mul(dy, productOfOthers(x, reduce('prod', zerosAsOnes(x), axes), reduce('sum', zerosIn(x), axes)));
    }
    const wins = won(x, y);
    return where(wins, share(dy, reduce('sum', counted(wins), axes)), 0);
  },
  scan(dy, { op: { combiner, axis }, inputs: [x], y }) {
    if (combiner === 'sum') return sumsFromEnd(dy, axis);
    return (combiner === 'prod' ? runningProductGradient : runningWinnerGradient)(dy, x, y, axis);
  },
  scatter: scatterGradient,
};
