import * as core from '@sinter/core';
import { invalid, type Pads, type Shape, show, type Value } from '@sinter/core';
import { checkOptions } from '../arguments.js';
import { record, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';
import { checkPerChannel, conversionsOf, type Layout } from './layout.js';

/** One number for both height and width, or one for each. */
export type Size2d = number | readonly [number, number];

/**
 * Elements added around an image: the same on both sides of an axis, or `[[top, bottom], [left, right]]`. `same` gives
 * ⌈size / stride⌉ places, with an odd element at the end, and `valid` is none.
 */
export type Padding2d = Size2d | readonly [readonly [number, number], readonly [number, number]] | 'same' | 'valid';

/** How a pooling window moves. */
export interface Pool2dOptions {
  /** The window's own size by default. */
  readonly stride?: Size2d;
  /** None by default. */
  readonly padding?: Padding2d;
  /** `channels-first` by default. */
  readonly layout?: Layout;
}

/** How an averaging window moves, and what it divides by. */
export interface AvgPool2dOptions extends Pool2dOptions {
  /** Whether padding counts towards the divisor. True by default, as in PyTorch. */
  readonly countIncludePad?: boolean;
}

/** The options of `conv2d`. */
export interface Conv2dOptions {
  /** One number for each filter, added to the result. */
  readonly bias?: Tensor;
  /** 1 by default. */
  readonly stride?: Size2d;
  /** None by default. */
  readonly padding?: Padding2d;
  /** The distance between a filter's taps, 1 by default. */
  readonly dilation?: Size2d;
  /** How many groups the channels split into, 1 by default. One for each channel is a depthwise convolution. */
  readonly groups?: number;
  /** Of the input, the filters and the result. `channels-first` by default. */
  readonly layout?: Layout;
}

function pairOf<Item>(op: string, name: string, given: number | readonly Item[]): readonly (Item | number)[] {
  if (typeof given === 'number') return [given, given];
  if (Array.isArray(given) && given.length === 2) return given;
  return invalid(op, `the ${name} must be one number, or one each for height and width, not ${JSON.stringify(given)}`);
}

function slidingOf(op: string, x: Value, window: Shape, options: Conv2dOptions): core.Sliding {
  const { stride = 1, dilation = 1, padding = 0 } = options;
  const moves = { strides: pairOf(op, 'stride', stride), dilations: pairOf(op, 'dilation', dilation) };
  const spatial = core.spatialOf(x.shape);
  let pads: Pads | undefined;
  if (padding === 'same') pads = core.samePads(spatial, window, core.slidingOf(op, window, moves));
  else if (padding !== 'valid') {
    const axes = pairOf<number | readonly [number, number]>(op, 'padding', padding);
    pads = axes.map((amount) => (typeof amount === 'number' ? [amount, amount] : amount));
  }
  const sliding = core.slidingOf(op, window, { ...moves, pads });
  const padded = spatial.map((size, axis) => sliding.pads[axis][0] + size + sliding.pads[axis][1]);
  const reach = window.map((size, axis) => core.reachOf(size, sliding.dilations[axis]));
  if (reach.some((size, axis) => size > padded[axis])) {
    invalid(op, `the window spans ${show(reach)}, which is more than the padded image's ${show(padded)}`);
  }
  return sliding;
}

function checkRank(op: string, name: string, x: Value): Value {
  return x.rank === 4 ? x : invalid(op, `the ${name} must have 4 axes, not the shape ${show(x.shape)}`);
}

/**
 * Cross-correlates a batch of images with filters, as PyTorch's `conv2d` does, and with its shapes by default: `x` is
 * [N, C, H, W] and `weight` is [K, C / groups, h, w].
 *
 * @example
 * sn.conv2d(x, weights['conv1.weight'], { stride: 2, padding: 3 });
 */
export function conv2d(x: Tensor, weight: Tensor, options: Conv2dOptions = {}): Tensor {
  const op = 'conv2d';
  checkOptions(op, options, ['bias', 'stride', 'padding', 'dilation', 'groups', 'layout']);
  const { bias, groups = 1, layout = 'channels-first' } = options;
  const { enter, leave } = conversionsOf(op, layout);
  return record(op, [x, weight, bias], (from) => {
    const input = enter(checkRank(op, 'input', from.tensor(x)));
    const filter = enter(checkRank(op, 'filter', from.tensor(weight)));
    const reject = (problem: string): never =>
      invalid(op, `${problem} (input ${show(x.shape)}, filter ${show(weight.shape)}, ${layout})`);
    const [filters, wanted, channels] = [filter.shape[0], filter.shape[3] * groups, input.shape[3]];
    if (!core.isFloat(input.dtype)) reject(`it takes floats, not ${input.dtype}`);
    if (!Number.isInteger(groups) || groups < 1 || filters % groups !== 0) {
      reject(`${filters} filters do not split into ${groups} groups`);
    }
    if (wanted !== channels) reject(`the filter takes ${wanted} input channels but the input has ${channels}`);
    const y = core.conv(input, filter, { ...slidingOf(op, input, core.spatialOf(filter.shape), options), groups });
    return leave(bias ? core.add(y, checkPerChannel(op, 'bias', from.tensor(bias), filters)) : y);
  });
}

type Pooling = (x: Value, window: Shape, sliding: core.Sliding) => Value;

function pool(op: string, x: Tensor, size: Size2d, options: Pool2dOptions, pooling: Pooling): Tensor {
  const { enter, leave } = conversionsOf(op, options.layout);
  return recordOn(op, x, (value) => {
    const input = enter(checkRank(op, 'input', value));
    const window = pairOf(op, 'window', size);
    const sliding = slidingOf(op, input, window, { stride: options.stride ?? size, padding: options.padding });
    return leave(pooling(input, window, sliding));
  });
}

/** The largest element of each window of a batch of images. Padding never wins, and NaN does. */
export function maxPool2d(x: Tensor, window: Size2d, options: Pool2dOptions = {}): Tensor {
  checkOptions('maxPool2d', options, ['stride', 'padding', 'layout']);
  return pool('maxPool2d', x, window, options, core.maxPool);
}

/** The mean of each window of a batch of images. For a global pool, take `mean` over height and width. */
export function avgPool2d(x: Tensor, window: Size2d, options: AvgPool2dOptions = {}): Tensor {
  checkOptions('avgPool2d', options, ['stride', 'padding', 'layout', 'countIncludePad']);
  const { countIncludePad = true } = options;
  return pool('avgPool2d', x, window, options, (input, size, sliding) => {
    if (!core.isFloat(input.dtype)) invalid('avgPool2d', `it takes floats, not ${input.dtype}; cast first`);
    return core.averagePool(input, size, { ...sliding, countedPads: countIncludePad ? sliding.pads : undefined });
  });
}
