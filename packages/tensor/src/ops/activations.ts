import * as core from '@sinter/core';
import { record, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';

/** max(x, 0). */
export const relu = (x: Tensor): Tensor => recordOn('relu', x, core.relu);

/** x, kept within 0 and 6. */
export const relu6 = (x: Tensor): Tensor => recordOn('relu6', x, core.relu6);

/** 1 / (1 + e⁻ˣ). */
export const sigmoid = (x: Tensor): Tensor => recordOn('sigmoid', x, core.sigmoid);

/** The hyperbolic tangent. */
export const tanh = (x: Tensor): Tensor => recordOn('tanh', x, core.tanh);

/** x · sigmoid(x), also called swish. */
export const silu = (x: Tensor): Tensor => recordOn('silu', x, core.silu);

/** x · relu6(x + 3) / 6. */
export const hardSwish = (x: Tensor): Tensor => recordOn('hardSwish', x, core.hardSwish);

/** The exact GELU, not its tanh approximation. */
export const gelu = (x: Tensor): Tensor => recordOn('gelu', x, core.gelu);

/** x where it is positive, and `slope` · x elsewhere. */
export const leakyRelu = (x: Tensor, slope = 0.01): Tensor =>
  record('leakyRelu', [x], (from) => core.leakyRelu(from.tensor(x), from.number(slope, x.dtype)));

/** eˣ, scaled so that it sums to 1 along `axis`. */
export const softmax = (x: Tensor, axis = -1): Tensor => recordOn('softmax', x, (value) => core.softmax(value, axis));

/** The logarithm of `softmax`, in a form that cannot underflow. */
export const logSoftmax = (x: Tensor, axis = -1): Tensor =>
  recordOn('logSoftmax', x, (value) => core.logSoftmax(value, axis));
