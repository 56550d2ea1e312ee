import { cast, dropoutMask, inFullWidth, invalid, isFloat, mul } from '@sinter/core';
import { checkBounds } from '../bounds.js';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';
import { drawKey } from './generator.js';

/**
 * Zeroes each element with the probability `rate`, and scales the others by 1 / (1 − `rate`). It always does so:
 * `nn.Dropout` is the form that rests outside training.
 */
export function dropout(x: Tensor, rate = 0.5): Tensor {
  checkBounds('dropout', 'from 0 to 1', { 'the rate': rate });
  return record('dropout', [x], (from) => {
    const value = from.tensor(x);
    if (!isFloat(value.dtype)) invalid('dropout', `it takes floats, not ${value.dtype}`);
    if (rate === 0) return value;
    const [dropped, kept] = [rate, rate === 1 ? 0 : 1 / (1 - rate)].map((number) => from.number(number, 'float32'));
    const mask = dropoutMask(drawKey(from), value.shape, dropped, kept);
    return inFullWidth(value, (wide) => mul(wide, cast(mask, wide.dtype)));
  });
}
