import * as core from '@sinter/core';
import { checkOptions, invalid, sameShape, show, type Value } from '@sinter/core';
import { checkChoice, checkCount, checkFlag, checkFloat } from '../arguments.js';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';
import { checkIndices, indicesOf } from './indexing.js';
import type { LossOptions } from './losses.js';

/** The options of `ctcLoss`. Its `mean` first divides each loss by its target's length. */
export interface CtcLossOptions extends LossOptions {
  /** The class that stands for no label, 0 by default. */
  readonly blank?: number;
  /** Gives 0 in place of Infinity for a target that is too long for its input. */
  readonly zeroInfinity?: boolean;
}

/**
 * The connectionist temporal classification loss of log-probabilities, [time, batch, classes], against padded targets,
 * [batch, labels]. The lengths have one whole number for each sequence.
 */
export function ctcLoss(
  logProbabilities: Tensor,
  targets: Tensor,
  inputLengths: Tensor | readonly number[],
  targetLengths: Tensor | readonly number[],
  options: CtcLossOptions = {},
): Tensor {
  const op = 'ctcLoss';
  checkOptions(op, options, ['blank', 'zeroInfinity', 'reduction']);
  const reduction = checkChoice(op, 'the reduction', options.reduction ?? 'mean', ['mean', 'sum', 'none'] as const);
  const zeroInfinity = checkFlag(op, 'zeroInfinity', options.zeroInfinity);
  return record(op, [logProbabilities, targets], (from) => {
    const logs = core.widen(checkFloat(op, from.tensor(logProbabilities)));
    const padded = checkIndices(op, from.tensor(targets));
    const [time, batch, classes] = logs.shape;
    if (logs.rank !== 3 || padded.rank !== 2 || padded.shape[0] !== batch) {
      invalid(
        op,
        `it takes [time, batch, classes] and [batch, labels], not ${show(logs.shape)} and ${show(padded.shape)}`,
      );
    }
    const blank = checkCount(op, 'blank', options.blank ?? 0, 0);
    if (blank >= classes) invalid(op, `blank must be one of ${classes} classes, not ${blank}`);
    const [frames, counts] = [inputLengths, targetLengths].map((given): Value => {
      const lengths = indicesOf(op, from, given);
      if (sameShape(lengths.shape, [batch])) return lengths;
      return invalid(op, `the lengths must be [${batch}], one for each sequence, not ${show(lengths.shape)}`);
    });

    const isLabel = core.less(core.cast(core.iota(padded.shape[1]), counts.dtype), core.expandDims(counts, 1));
    const labels = core.where(isLabel, padded, blank);
    const exact = core.ctcLoss(logs, labels, frames, counts, blank);
    const losses = zeroInfinity ? core.where(core.equal(exact, Infinity), 0, exact) : exact;
    const perLabel = (): Value => core.div(losses, core.cast(core.maximum(counts, 1), losses.dtype));
    const loss = reduction === 'none' ? losses : reduction === 'sum' ? core.sum(losses) : core.mean(perLabel());
    const fit = core.and(core.allWithin(frames, time + 1), core.allWithin(counts, padded.shape[1] + 1));
    const known = core.and(
      core.allWithin(labels, classes),
      core.not(core.any(core.and(isLabel, core.equal(labels, blank)))),
    );
    const checked = core.check(loss, fit, `${op}: a length is negative, or longer than its axis`);
    return core.check(checked, known, `${op}: a target is the blank, or not one of ${classes} classes`);
  });
}
