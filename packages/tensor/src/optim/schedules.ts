import * as core from '@sinter/core';
import { checkOptions, invalid, kindOf, type Value } from '@sinter/core';
import { checkBounds } from '../bounds.js';
import { add, div, less, maximum, sub, where } from '../ops/index.js';
import { recordOn } from '../record.js';
import { innerScope } from '../scope.js';
import type { Tensor } from '../tensor.js';

/**
 * Gives the factor on the learning rate from the number of steps already taken. Both are float32 scalars, so a
 * schedule runs on the device, inside a compiled step.
 *
 * @example
 * const inverseRoot: sn.optim.Schedule = (step) => sn.rsqrt(sn.add(step, 1));
 */
export type Schedule = (step: Tensor) => Tensor;

/** The options of `cosineDecay` and `linearDecay`. */
export interface DecayOptions {
  /** The factor at the end and ever after, 0 by default. */
  readonly floor?: number;
}

const schedules = new WeakSet<object>();

/** Whether one of these functions made it. Other libraries take a schedule as the learning rate, so it is an easy slip. */
export const isSchedule = (given: object): boolean => schedules.has(given);

function noted(schedule: Schedule): Schedule {
  schedules.add(schedule);
  return schedule;
}

/** `left` goes from 1 to 0 as the progress goes from 0 to 1. */
function decay(op: string, steps: number, options: DecayOptions, left: (progress: Value) => Value): Schedule {
  checkOptions(op, options, ['floor']);
  const { floor = 0 } = options;
  checkBounds(op, 'a whole number, one or more', { steps });
  checkBounds(op, 'zero or more', { floor });
  return noted((step) =>
    recordOn(op, step, (taken) => core.add(core.mul(left(core.minimum(core.div(taken, steps), 1)), 1 - floor), floor)),
  );
}

/** Falls from 1 over `steps` steps, along half a cosine. */
export const cosineDecay = (steps: number, options: DecayOptions = {}): Schedule =>
  decay('cosineDecay', steps, options, (progress) => core.square(core.cos(core.mul(progress, Math.PI / 2))));

/** Falls from 1 over `steps` steps, in a straight line. */
export const linearDecay = (steps: number, options: DecayOptions = {}): Schedule =>
  decay('linearDecay', steps, options, (progress) => core.sub(1, progress));

/** Starts at 1, and is multiplied by `factor` after every `steps` steps. */
export function stepDecay(steps: number, factor = 0.1): Schedule {
  checkBounds('stepDecay', 'a whole number, one or more', { steps });
  checkBounds('stepDecay', 'zero or more', { factor });
  const periods = (taken: Value): Value => core.cast(core.div(core.cast(taken, 'int64'), steps), taken.dtype);
  return noted((step) => recordOn('stepDecay', step, (taken) => core.pow(factor, periods(taken))));
}

/**
 * Rises in a straight line from 1 / `steps` to 1, and then follows `after` from its start, or stays at 1.
 *
 * @example
 * const schedule = sn.optim.warmup(100, sn.optim.cosineDecay(900));
 */
export function warmup(steps: number, after?: Schedule): Schedule {
  checkBounds('warmup', 'a whole number, zero or more', { steps });
  if (after !== undefined && typeof after !== 'function')
    invalid('warmup', `it takes a schedule, not ${kindOf(after)}`);
  return noted((step) =>
    innerScope(() => where(less(step, steps), div(add(step, 1), steps), after?.(maximum(sub(step, steps), 0)) ?? 1)),
  );
}
