// Every loss computes in at least float32, and gives that.

import * as core from '@sinter/core';
import {
  add,
  axisOf,
  checkOptions,
  differentiable,
  invalid,
  mul,
  sameShape,
  show,
  sub,
  type Value,
  where,
} from '@sinter/core';
import { checkChoice, checkFloat, checkNumber, ifGiven } from '../arguments.js';
import { type Recording, record } from '../record.js';
import type { Tensor } from '../tensor.js';
import { checkIndices } from './indexing.js';

/** The option that every loss has. */
export interface LossOptions {
  /** The `mean` of the items' losses, which is the default, their `sum`, or with `none` each of them. */
  readonly reduction?: 'mean' | 'sum' | 'none';
}

/** The options of `nllLoss`. */
export interface NllLossOptions extends LossOptions {
  /** One for each class. With class indices as targets, the mean is weighted by it too. */
  readonly weight?: Tensor;
  /** Items with this target have no loss, and do not count towards the mean. −100 by default. */
  readonly ignoreIndex?: number;
  /** The axis of the classes: 1 by default, as in PyTorch, or 0 for a single item. */
  readonly axis?: number;
}

/** The options of `crossEntropy`. */
export interface CrossEntropyOptions extends NllLossOptions {
  /** The share of each target, from 0 to 1, that is spread over all classes. */
  readonly labelSmoothing?: number;
}

/** A mean divides by the sum of `weights`, or by the number of losses. */
function reduced(op: string, losses: Value, { reduction = 'mean' }: LossOptions, weights?: Value): Value {
  checkChoice(op, 'the reduction', reduction, ['mean', 'sum', 'none']);
  if (reduction === 'none') return losses;
  return reduction === 'sum' ? core.sum(losses) : core.div(core.sum(losses), weights ? core.sum(weights) : losses.size);
}

/** The scores of a classification, and the classes' weights, in the loss's dtype. */
function scoresOf(op: string, from: Recording, given: Tensor, options: NllLossOptions) {
  const scores = checkFloat(op, from.tensor(given));
  const axis = axisOf(op, options.axis ?? (scores.rank === 1 ? 0 : 1), scores.rank);
  const [count, dtype] = [scores.shape[axis], core.accumulatorOf(scores.dtype)];
  const weight = ifGiven(options.weight, (given) => core.cast(checkFloat(op, from.tensor(given)), dtype));
  if (weight && !sameShape(weight.shape, [count])) {
    invalid(op, `the weight must be [${count}], one for each class, not ${show(weight.shape)}`);
  }
  return { scores, axis, count, dtype, weight };
}

type Scores = ReturnType<typeof scoresOf>;

/** The loss over class indices. `lossOf` gives each item's, from classes that are in range or are reported. */
function overClasses(
  op: string,
  { scores, axis, count, dtype, weight }: Scores,
  targets: Value,
  options: NllLossOptions,
  lossOf: (classes: Value, weights: Value) => Value,
): Value {
  if (!sameShape(checkIndices(op, targets).shape, scores.shape.toSpliced(axis, 1))) {
    invalid(op, `the targets ${show(targets.shape)} must have every axis of ${show(scores.shape)} but axis ${axis}`);
  }
  const counts = core.notEqual(targets, checkNumber(op, 'ignoreIndex', options.ignoreIndex ?? -100, 'a whole number'));
  const classes = where(counts, targets, 0);
  const weights = weight ? core.gather(weight, classes, 0) : core.full([], 1, dtype);
  const loss = reduced(op, where(counts, lossOf(classes, weights), 0), options, where(counts, weights, 0));
  return core.check(loss, core.allWithin(classes, count), `${op}: a target is not one of ${count} classes`);
}

/** −Σ shares · log softmax(scores), where a class with no share adds nothing even if its score is −∞. */
function againstShares({ scores, axis, count, weight }: Scores, shares: Value): Value {
  const logs = differentiable.logSoftmax(core.widen(scores), axis);
  const perClass = scores.shape.map((_, i) => (i === axis ? count : 1));
  const weighted = weight ? mul(shares, core.reshape(weight, perClass)) : shares;
  const idle = core.and(core.equal(weighted, 0), core.equal(logs, -Infinity));
  return core.neg(core.sum(mul(weighted, where(idle, 0, logs)), [axis]));
}

/**
 * The cross-entropy of the softmax of `logits`, [N, classes, ...]. The targets are int32 or int64 class indices,
 * [N, ...], or float probabilities with the shape of the logits. An index that is no class is an error.
 *
 * @example
 * sn.crossEntropy(logits, nextTokens, { axis: -1 }); // logits [batch, time, vocabulary]
 */
export function crossEntropy(logits: Tensor, targets: Tensor, options: CrossEntropyOptions = {}): Tensor {
  const op = 'crossEntropy';
  checkOptions(op, options, ['weight', 'ignoreIndex', 'labelSmoothing', 'axis', 'reduction']);
  const smoothing = checkNumber(op, 'labelSmoothing', options.labelSmoothing ?? 0, 'from 0 to 1');
  return record(op, [logits, targets], (from) => {
    const [given, wanted] = [scoresOf(op, from, logits, options), from.tensor(targets)];
    const { scores, axis, count, dtype } = given;
    if (!core.isFloat(wanted.dtype)) {
      return overClasses(op, given, wanted, options, (classes, weights) => {
        const sharp = mul(differentiable.softmaxCrossEntropy(scores, classes, axis), mul(weights, 1 - smoothing));
        return smoothing > 0 ? add(sharp, againstShares(given, core.full([], smoothing / count, dtype))) : sharp;
      });
    }
    if (!sameShape(wanted.shape, scores.shape)) {
      const shapes = `${show(scores.shape)}, not ${show(wanted.shape)}`;
      invalid(op, `float targets are probabilities, and must be ${shapes}; class indices must be int32 or int64`);
    }
    const shares = add(mul(core.cast(wanted, dtype), 1 - smoothing), smoothing / count);
    return reduced(op, againstShares(given, shares), options);
  });
}

/** As `crossEntropy` with class indices, for inputs that are already log-probabilities. */
export function nllLoss(logProbabilities: Tensor, targets: Tensor, options: NllLossOptions = {}): Tensor {
  const op = 'nllLoss';
  checkOptions(op, options, ['weight', 'ignoreIndex', 'axis', 'reduction']);
  return record(op, [logProbabilities, targets], (from) => {
    const given = scoresOf(op, from, logProbabilities, options);
    const { scores, axis } = given;
    return overClasses(op, given, from.tensor(targets), options, (classes, weights) => {
      const picked = core.gatherAlong(scores, core.expandDims(classes, axis), axis);
      return core.neg(mul(core.widen(core.squeeze(picked, [axis])), weights));
    });
  });
}

/** A loss for each pair of elements. The shapes must be equal, because broadcasting them is nearly always a mistake. */
const pairwise = (
  op: string,
  [input, target]: readonly Tensor[],
  options: LossOptions,
  lossOf: (x: Value, y: Value, from: Recording) => Value,
): Tensor =>
  record(op, [input, target], (from) => {
    const [x, y] = [input, target].map((given) => core.widen(checkFloat(op, from.tensor(given))));
    if (!sameShape(x.shape, y.shape)) {
      invalid(op, `the input ${show(x.shape)} and the target ${show(y.shape)} must have one shape`);
    }
    return reduced(op, lossOf(x, y, from), options);
  });

/** The squared error. The input and the target have one shape, as in all the losses that compare elements. */
export function mseLoss(input: Tensor, target: Tensor, options: LossOptions = {}): Tensor {
  checkOptions('mseLoss', options, ['reduction']);
  return pairwise('mseLoss', [input, target], options, (x, y) => core.square(sub(x, y)));
}

/** The absolute error. */
export function l1Loss(input: Tensor, target: Tensor, options: LossOptions = {}): Tensor {
  checkOptions('l1Loss', options, ['reduction']);
  return pairwise('l1Loss', [input, target], options, (x, y) => core.abs(sub(x, y)));
}

/** The options of `huberLoss`. */
export interface HuberLossOptions extends LossOptions {
  /** The error at which the loss turns from a parabola into a line, 1 by default. */
  readonly delta?: number;
}

/** Half the squared error up to `delta`, and growing linearly beyond. */
export function huberLoss(input: Tensor, target: Tensor, options: HuberLossOptions = {}): Tensor {
  checkOptions('huberLoss', options, ['delta', 'reduction']);
  const delta = checkNumber('huberLoss', 'delta', options.delta ?? 1, 'more than zero');
  return pairwise('huberLoss', [input, target], options, (x, y) => {
    const error = core.abs(sub(x, y));
    const near = where(core.less(error, delta), error, delta);
    return mul(near, sub(error, mul(near, 0.5)));
  });
}

/** The cross-entropy of probabilities. Each logarithm is at least −100, so the loss and its gradient stay finite. */
export function binaryCrossEntropy(probabilities: Tensor, target: Tensor, options: LossOptions = {}): Tensor {
  checkOptions('binaryCrossEntropy', options, ['reduction']);
  return pairwise('binaryCrossEntropy', [probabilities, target], options, differentiable.binaryCrossEntropy);
}

/** The options of `binaryCrossEntropyWithLogits`. */
export interface LogitLossOptions extends LossOptions {
  /** Multiplies the loss of positive targets. It broadcasts against them. */
  readonly posWeight?: Tensor;
}

/** `binaryCrossEntropy` of the sigmoid of `logits`, in a form that is accurate for any logit. */
export function binaryCrossEntropyWithLogits(logits: Tensor, target: Tensor, options: LogitLossOptions = {}): Tensor {
  const op = 'binaryCrossEntropyWithLogits';
  checkOptions(op, options, ['posWeight', 'reduction']);
  return pairwise(op, [logits, target], options, (x, y, from) => {
    const weight = ifGiven(options.posWeight, (given) => core.cast(checkFloat(op, from.tensor(given)), y.dtype));
    const positive = weight ? mul(y, core.broadcastTo(weight, y.shape)) : y;
    return add(mul(positive, differentiable.softplus(core.neg(x))), mul(sub(1, y), differentiable.softplus(x)));
  });
}

/**
 * target · (log target − input), for log-probabilities as the input and probabilities as the target. Its `sum` over a
 * distribution is the Kullback-Leibler divergence.
 */
export function klDiv(logProbabilities: Tensor, target: Tensor, options: LossOptions = {}): Tensor {
  checkOptions('klDiv', options, ['reduction']);
  return pairwise('klDiv', [logProbabilities, target], options, (x, y) => {
    const never = core.equal(y, 0);
    return mul(y, sub(core.log(where(never, 1, y)), where(never, 0, x)));
  });
}
