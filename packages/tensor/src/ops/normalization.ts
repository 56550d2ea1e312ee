import * as core from '@sinter/core';
import { invalid, show, type Value } from '@sinter/core';
import { checkOptions } from '../arguments.js';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';
import { checkPerChannel, conversionsOf, type Layout } from './layout.js';

/** The options of `batchNorm`. */
export interface BatchNormOptions {
  /** A scale for each channel. */
  readonly weight?: Tensor;
  /** An offset for each channel. */
  readonly bias?: Tensor;
  /** Added to the variance, 1e-5 by default. */
  readonly epsilon?: number;
  /** Whether the channels are axis 1, which is the default, or the last axis. */
  readonly layout?: Layout;
}

/**
 * Batch normalisation for inference: (x − mean) / √(variance + epsilon) · weight + bias, for each channel. After a
 * convolution whose filters are weights, it is folded into them and costs nothing.
 */
export function batchNorm(x: Tensor, mean: Tensor, variance: Tensor, options: BatchNormOptions = {}): Tensor {
  const op = 'batchNorm';
  checkOptions(op, options, ['weight', 'bias', 'epsilon', 'layout']);
  const { weight, bias, epsilon = 1e-5 } = options;
  const { enter, leave } = conversionsOf(op, options.layout);
  if (typeof epsilon !== 'number' || !(epsilon >= 0)) invalid(op, `epsilon must be zero or more, not ${epsilon}`);
  return record(op, [x, mean, variance, weight, bias], (from) => {
    const value = from.tensor(x);
    if (value.rank < 2) invalid(op, `the input needs a batch axis and a channel axis, not the shape ${show(x.shape)}`);
    const input = enter(value);
    const vector = (name: string, given: Tensor): Value =>
      checkPerChannel(op, name, from.tensor(given), input.shape[input.rank - 1]);
    return leave(
      core.batchNorm(input, {
        mean: vector('mean', mean),
        variance: vector('variance', variance),
        scale: weight && vector('weight', weight),
        offset: bias && vector('bias', bias),
        epsilon,
      }),
    );
  });
}
