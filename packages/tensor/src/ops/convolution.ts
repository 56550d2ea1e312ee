import * as core from '@sinter/core';
import { checkOptions, invalid, show, type Value } from '@sinter/core';
import { checkFlag } from '../arguments.js';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';
import {
  CONV_OPTIONS,
  CONV_TRANSPOSE_OPTIONS,
  type ConvOptions,
  type ConvTransposeOptions,
} from './convolution-options.js';
import { checkPerChannel, conversionsOf } from './layout.js';
import { checkFits, checkRank, forEachAxis, roomOf, slidingOver } from './sliding.js';

/** The channels-last operands of a convolution in either direction. */
interface Operands {
  readonly input: Value;
  readonly filter: Value;
  readonly settings: core.ConvOptions & { readonly groups: number };
  reject(problem: string): never;
}

function convolve(
  op: string,
  axes: number,
  [x, weight]: readonly Tensor[],
  options: ConvOptions,
  product: (operands: Operands) => Value,
): Tensor {
  const { bias, groups = 1, layout = 'channels-first' } = options;
  const { enter, leave } = conversionsOf(op, layout);
  return record(op, [x, weight, bias], (from) => {
    const input = enter(checkRank(op, 'input', from.factor(x), axes));
    const given = enter(checkRank(op, 'filter', from.factor(weight), axes));
    const filter = checkFlag(op, 'flip', options.flip) ? core.reverse(given, core.axesUpTo(axes + 1).slice(1)) : given;
    const reject = (problem: string): never =>
      invalid(op, `${problem} (input ${show(x.shape)}, filter ${show(weight.shape)}, ${layout})`);
    if (!core.isFloat(input.dtype)) reject(`it takes floats, not ${input.dtype}`);
    if (filter.dtype !== input.dtype)
      reject(`the operands must have one dtype, not ${input.dtype} and ${filter.dtype}`);
    if (!Number.isInteger(groups) || groups < 1 || filter.shape[0] % groups !== 0) {
      reject(`${filter.shape[0]} filters do not split into ${groups} groups`);
    }
    const y = product({ input, filter, settings: { groups, ...core.engineSettingsIn(op, options) }, reject });
    return leave(
      bias === undefined ? y : core.add(y, checkPerChannel(op, 'bias', from.factor(bias), y.shape[axes + 1])),
    );
  });
}

function forward(op: string, axes: number, x: Tensor, weight: Tensor, options: ConvOptions): Tensor {
  checkOptions(op, options, CONV_OPTIONS);
  return convolve(op, axes, [x, weight], options, ({ input, filter, settings, reject }) => {
    const [wanted, channels] = [filter.shape[axes + 1] * settings.groups, input.shape[axes + 1]];
    if (wanted !== channels) reject(`the filter takes ${wanted} input channels but the input has ${channels}`);
    const [spatial, window] = [input, filter].map(({ shape }) => core.spatialOf(shape));
    const sliding = checkFits(op, spatial, window, slidingOver(op, spatial, window, options));
    return core.conv(input, filter, { ...sliding, ...settings });
  });
}

function transposed(op: string, axes: number, x: Tensor, weight: Tensor, options: ConvTransposeOptions): Tensor {
  checkOptions(op, options, CONV_TRANSPOSE_OPTIONS);
  return convolve(op, axes, [x, weight], options, ({ input, filter, settings, reject }) => {
    const [wanted, channels] = [filter.shape[0], input.shape[axes + 1]];
    if (wanted !== channels) reject(`the filter takes ${wanted} input channels but the input has ${channels}`);
    const [places, window] = [input, filter].map(({ shape }) => core.spatialOf(shape));
    const { strides } = slidingOver(op, places, window, { stride: options.stride });
    const extra = forEachAxis(op, 'output padding', options.outputPadding ?? 0, axes);
    if (!extra.every((count, axis) => Number.isInteger(count) && count >= 0 && count < strides[axis])) {
      reject(
        `the output padding ${show(extra)} must be whole, zero or more, and less than the stride ${show(strides)}`,
      );
    }
    const same = options.padding === 'same';
    if (same && extra.some((count) => count > 0)) reject("'same' padding leaves no room for output padding");
    const enlarged = places.map((count, axis) => count * strides[axis]);
    const sliding = slidingOver(op, enlarged, window, options);
    const room = roomOf(enlarged, window, sliding);
    const spatial = enlarged.map((size, axis) => (same ? size : 2 * size - room[axis] - strides[axis] + extra[axis]));
    if (spatial.some((size) => size < 1)) reject(`the padding leaves a result of ${show(spatial)}`);
    const shape = [input.shape[0], ...spatial, filter.shape[axes + 1] * settings.groups];
    return core.convData(input, filter, shape, { ...sliding, ...settings });
  });
}

/** As `conv2d`, over [N, C, L]. */
export const conv1d = (x: Tensor, weight: Tensor, options: ConvOptions = {}): Tensor =>
  forward('conv1d', 1, x, weight, options);

/**
 * Cross-correlates a batch of images with filters, as PyTorch's `conv2d` does, and with its shapes by default: `x` is
 * [N, C, H, W] and `weight` is [K, C / groups, h, w].
 *
 * @example
 * sn.conv2d(x, weights['conv1.weight'], { stride: 2, padding: 3 });
 */
export const conv2d = (x: Tensor, weight: Tensor, options: ConvOptions = {}): Tensor =>
  forward('conv2d', 2, x, weight, options);

/** As `conv2d`, over [N, C, D, H, W]. */
export const conv3d = (x: Tensor, weight: Tensor, options: ConvOptions = {}): Tensor =>
  forward('conv3d', 3, x, weight, options);

/** As `convTranspose2d`, over [N, C, L]. */
export const convTranspose1d = (x: Tensor, weight: Tensor, options: ConvTransposeOptions = {}): Tensor =>
  transposed('convTranspose1d', 1, x, weight, options);

/** Enlarges images, as the gradient of `conv2d` does. `x` is [N, C, H, W] and `weight` is [C, K / groups, h, w]. */
export const convTranspose2d = (x: Tensor, weight: Tensor, options: ConvTransposeOptions = {}): Tensor =>
  transposed('convTranspose2d', 2, x, weight, options);

/** As `convTranspose2d`, over [N, C, D, H, W]. */
export const convTranspose3d = (x: Tensor, weight: Tensor, options: ConvTransposeOptions = {}): Tensor =>
  transposed('convTranspose3d', 3, x, weight, options);
