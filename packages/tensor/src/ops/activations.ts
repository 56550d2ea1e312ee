import * as core from '@sinter/core';
import { checkOptions, differentiable, invalid, show } from '@sinter/core';
import { checkChoice, checkFloat } from '../arguments.js';
import { record, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';
import { conversionsOf, type Layout } from './layout.js';

/** max(x, 0). */
export const relu = (x: Tensor): Tensor => recordOn('relu', x, differentiable.relu);

/** x, kept within 0 and 6. */
export const relu6 = (x: Tensor): Tensor => recordOn('relu6', x, differentiable.relu6);

/** 1 / (1 + e⁻ˣ). */
export const sigmoid = (x: Tensor): Tensor => recordOn('sigmoid', x, core.sigmoid);

/** The hyperbolic tangent. */
export const tanh = (x: Tensor): Tensor => recordOn('tanh', x, core.tanh);

/** x · sigmoid(x), also called swish. */
export const silu = (x: Tensor): Tensor => recordOn('silu', x, differentiable.silu);

/** x · relu6(x + 3) / 6. */
export const hardSwish = (x: Tensor): Tensor => recordOn('hardSwish', x, differentiable.hardSwish);

/** log(1 + eˣ), in a form that cannot overflow. */
export const softplus = (x: Tensor): Tensor => recordOn('softplus', x, differentiable.softplus);

/** The options of `gelu`. */
export interface GeluOptions {
  /** `tanh` is the form that GPT-2 has. The default, `none`, is exact. */
  readonly approximate?: 'none' | 'tanh';
}

/** x times the share of a standard normal distribution that lies below x. */
export function gelu(x: Tensor, options: GeluOptions = {}): Tensor {
  checkOptions('gelu', options, ['approximate']);
  const form = checkChoice('gelu', 'approximate', options.approximate ?? 'none', ['none', 'tanh']);
  return recordOn('gelu', x, form === 'tanh' ? differentiable.geluTanh : differentiable.gelu);
}

/** x where it is positive, and `alpha` · (eˣ − 1) elsewhere. */
export const elu = (x: Tensor, alpha = 1): Tensor =>
  record('elu', [x], (from) => differentiable.elu(checkFloat('elu', from.tensor(x)), from.number(alpha, x.dtype)));

/** x where it is positive, and `slope` · x elsewhere. */
export const leakyRelu = (x: Tensor, slope = 0.01): Tensor =>
  record('leakyRelu', [x], (from) => differentiable.leakyRelu(from.tensor(x), from.number(slope, x.dtype)));

/** As `leakyRelu`, with the slopes in `weight`: one for all channels, or one for each. The result has the dtype of `x`. */
export function prelu(x: Tensor, weight: Tensor, options: { readonly layout?: Layout } = {}): Tensor {
  checkOptions('prelu', options, ['layout']);
  const { enter, leave } = conversionsOf('prelu', options.layout);
  return record('prelu', [x, weight], (from) => {
    const [value, slopes] = [x, weight].map((given) => checkFloat('prelu', from.tensor(given)));
    const image = value.rank < 2 ? value : enter(value);
    const channels = value.rank < 2 ? 1 : image.shape[image.rank - 1];
    if (slopes.rank > 1 || (slopes.size !== 1 && slopes.size !== channels)) {
      invalid(
        'prelu',
        `the weight must have one slope, or one for each of ${channels} channels, not ${show(slopes.shape)}`,
      );
    }
    const each = slopes.size === 1 ? core.reshape(slopes, []) : slopes;
    const y = core.inFullWidth(image, (wide) => differentiable.leakyRelu(wide, core.cast(each, wide.dtype)));
    return value.rank < 2 ? y : leave(y);
  });
}

/** eˣ, scaled so that it sums to 1 along `axis`. */
export const softmax = (x: Tensor, axis = -1): Tensor =>
  recordOn('softmax', x, (value) => differentiable.softmax(value, axis));

/** The logarithm of `softmax`, in a form that cannot underflow. */
export const logSoftmax = (x: Tensor, axis = -1): Tensor =>
  recordOn('logSoftmax', x, (value) => differentiable.logSoftmax(value, axis));
