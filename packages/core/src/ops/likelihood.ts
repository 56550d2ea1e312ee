import { accumulatorOf } from '../dtype.js';
import { invalid } from '../errors.js';
import { cast, mul, neg, notEqual, where } from '../primitives/elementwise.js';
import { gather } from '../primitives/indexing.js';
import { full } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { takeAlong } from './along-axis.js';
import { expandDims } from './layout.js';

export interface LikelihoodOptions {
  /** One for each class. */
  readonly weights?: Value;
  /** Targets with this value have no loss and no weight. */
  readonly ignored?: number;
}

/**
 * The weighted loss of each target [N, ...] under log-probabilities [N, classes, ...], and its weight, both in at least
 * 32 bits. A target that is no class is an error.
 */
export function negativeLogLikelihood(
  logs: Value,
  targets: Value,
  { weights, ignored }: LikelihoodOptions = {},
): { losses: Value; weights: Value } {
  if (logs.rank < 2 || !equalDims(targets.dims, logs.dims.toSpliced(1, 1))) {
    invalid('loss', `the targets ${show(targets.dims)} must have every axis of ${show(logs.dims)} but the second`);
  }
  if (weights && !equalDims(weights.dims, [logs.dims[1]])) {
    invalid('loss', `the weights ${show(weights.dims)} must be one for each of ${dim.hint(logs.dims[1])} classes`);
  }
  const dtype = accumulatorOf(logs.dtype);
  const counted = (x: Value): Value => (ignored === undefined ? x : where(notEqual(targets, ignored), x, 0));
  const classes = counted(targets);
  const picked = cast(reshape(takeAlong(logs, expandDims(classes, 1), 1), targets.dims), dtype);
  const each = weights ? cast(gather(weights, classes, 0), dtype) : full(targets.dims, 1, dtype);
  return { losses: counted(neg(mul(picked, each))), weights: counted(each) };
}
