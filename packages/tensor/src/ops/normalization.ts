// Every norm computes in at least float32, and gives the dtype of its input. Its other tensors may be any floats.

import * as core from '@sinter/core';
import { checkOptions, differentiable, invalid, sameShape, show, type Value } from '@sinter/core';
import { checkCount, checkFloat, checkNumber, ifGiven } from '../arguments.js';
import { type Recording, record, recordMany } from '../record.js';
import type { Tensor } from '../tensor.js';
import { checkPerChannel, conversionsOf, type Layout } from './layout.js';

/** The options of the norms that have channels. */
export interface NormOptions {
  /** A scale for each channel. */
  readonly weight?: Tensor;
  /** An offset for each channel. */
  readonly bias?: Tensor;
  /** Added to the variance, 1e-5 by default. */
  readonly epsilon?: number;
  /** Whether the channels are axis 1, which is the default, or the last axis. */
  readonly layout?: Layout;
}

const epsilonOf = (op: string, { epsilon = 1e-5 }: { readonly epsilon?: number }): number =>
  checkNumber(op, 'epsilon', epsilon, 'zero or more');

function channelsLast(op: string, x: Value, layout: Layout | undefined): Value {
  if (x.rank < 2) invalid(op, `the input needs a batch axis and a channel axis, not the shape ${show(x.shape)}`);
  return conversionsOf(op, layout).enter(checkFloat(op, x));
}

/** The channels-last input of a norm, and what it applies to each channel. */
function operandsOf(op: string, from: Recording, x: Tensor, options: NormOptions) {
  checkOptions(op, options, ['weight', 'bias', 'epsilon', 'layout']);
  const input = channelsLast(op, from.tensor(x), options.layout);
  const channels = input.shape[input.rank - 1];
  const vector = (name: string, given: Tensor): Value =>
    checkPerChannel(op, name, checkFloat(op, from.tensor(given)), channels);
  const { weight, bias } = options;
  const norm = {
    scale: ifGiven(weight, (given) => vector('weight', given)),
    offset: ifGiven(bias, (given) => vector('bias', given)),
    epsilon: epsilonOf(op, options),
  };
  return { input, channels, vector, norm, leave: conversionsOf(op, options.layout).leave };
}

/**
 * Batch normalisation for inference: (x − mean) / √(variance + epsilon) · weight + bias, for each channel. After a
 * convolution whose filters are weights, it is folded into them and costs nothing.
 */
export const batchNorm = (x: Tensor, mean: Tensor, variance: Tensor, options: NormOptions = {}): Tensor =>
  record('batchNorm', [x, mean, variance], (from) => {
    const { input, vector, norm, leave } = operandsOf('batchNorm', from, x, options);
    return leave(
      core.batchNorm(input, { ...norm, mean: vector('mean', mean), variance: vector('variance', variance) }),
    );
  });

/**
 * Batch normalisation by the batch's own statistics, which it also gives: one mean and one biased variance for each
 * channel, in at least float32.
 */
export function batchNormTraining(
  x: Tensor,
  options: NormOptions = {},
): { output: Tensor; mean: Tensor; variance: Tensor } {
  const op = 'batchNormTraining';
  const [output, mean, variance] = recordMany(op, [x], (from) => {
    const { input, channels, norm, leave } = operandsOf(op, from, x, options);
    if (input.size === 0) invalid(op, `an empty batch has no statistics (input ${show(x.shape)})`);
    const [y, ...moments] = differentiable.batchNormTraining(input, { ...norm, axes: core.axesUpTo(input.rank - 1) });
    return [leave(y), ...moments.map((moment) => core.reshape(moment, [channels]))];
  });
  return { output, mean, variance };
}

/** Normalises each channel of each sample over its spatial axes. */
export const instanceNorm = (x: Tensor, options: NormOptions = {}): Tensor =>
  record('instanceNorm', [x], (from) => {
    const { input, norm, leave } = operandsOf('instanceNorm', from, x, options);
    if (input.rank < 3) invalid('instanceNorm', `the input needs a spatial axis, not the shape ${show(x.shape)}`);
    const axes = core.spatialOf(core.axesUpTo(input.rank));
    return leave(input.size === 0 ? input : differentiable.batchNormTraining(input, { ...norm, axes })[0]);
  });

/** Normalises each of `groups` runs of channels of each sample, over those channels and the spatial axes. */
export const groupNorm = (x: Tensor, groups: number, options: NormOptions = {}): Tensor =>
  record('groupNorm', [x], (from) => {
    const { input, channels, norm, leave } = operandsOf('groupNorm', from, x, options);
    if (channels % checkCount('groupNorm', 'the number of groups', groups, 1) !== 0) {
      invalid('groupNorm', `${channels} channels do not split into ${groups} groups`);
    }
    const split = [groups, channels / groups];
    const [scale, offset] = [norm.scale, norm.offset].map((vector) => vector && core.reshape(vector, split));
    const grouped = core.reshape(input, [input.shape[0], core.sizeOf(core.spatialOf(input.shape)), ...split]);
    return leave(
      core.reshape(differentiable.layerNorm(grouped, { ...norm, scale, offset, axes: [1, 3] }), input.shape),
    );
  });

/** The options of `rmsNorm`. */
export interface RmsNormOptions {
  /** A scale with the shape of the normalised axes. */
  readonly weight?: Tensor;
  /** Added under the square root, 1e-5 by default. */
  readonly epsilon?: number;
  /** How many of the last axes are normalised together. By default as many as the weight or the bias has, or one. */
  readonly axes?: number;
}

/** The options of `layerNorm`. */
export interface LayerNormOptions extends RmsNormOptions {
  /** An offset with the shape of the normalised axes. */
  readonly bias?: Tensor;
}

const overLastAxes = (op: 'layerNorm' | 'rmsNorm', x: Tensor, options: LayerNormOptions): Tensor =>
  record(op, [x], (from) => {
    const input = checkFloat(op, from.tensor(x));
    const [scale, offset] = [options.weight, options.bias].map((given) =>
      ifGiven(from.optional(given), (value) => checkFloat(op, value)),
    );
    const count = checkCount(op, 'the number of axes', options.axes ?? (scale ?? offset)?.rank ?? 1, 1);
    if (count > input.rank) invalid(op, `the input ${show(input.shape)} does not have ${count} axes`);
    const shape = input.shape.slice(-count);
    for (const [name, given] of Object.entries({ weight: scale, bias: offset })) {
      if (!given || sameShape(given.shape, shape)) continue;
      invalid(op, `the ${name} must be ${show(shape)}, the end of ${show(input.shape)}, not ${show(given.shape)}`);
    }
    const axes = core.axesUpTo(input.rank).slice(-count);
    return differentiable[op](input, { axes, epsilon: epsilonOf(op, options), scale, offset });
  });

/** (x − mean) / √(variance + epsilon) · weight + bias, with the statistics of the last axis or axes. */
export function layerNorm(x: Tensor, options: LayerNormOptions = {}): Tensor {
  checkOptions('layerNorm', options, ['weight', 'bias', 'epsilon', 'axes']);
  return overLastAxes('layerNorm', x, options);
}

/** x / √(mean(x²) + epsilon) · weight, with the mean of the last axis or axes. */
export function rmsNorm(x: Tensor, options: RmsNormOptions = {}): Tensor {
  checkOptions('rmsNorm', options, ['weight', 'epsilon', 'axes']);
  return overLastAxes('rmsNorm', x, options);
}

/** The options of `lrn`, with PyTorch's defaults. */
export interface LrnOptions {
  /** 1e-4 by default. */
  readonly alpha?: number;
  /** 0.75 by default. */
  readonly beta?: number;
  /** 1 by default. */
  readonly k?: number;
  /** Whether the channels are axis 1, which is the default, or the last axis. */
  readonly layout?: Layout;
}

/** Local response normalisation: x / (k + alpha / size · Σ x²)^beta, where the sum is over `size` nearby channels. */
export function lrn(x: Tensor, size: number, options: LrnOptions = {}): Tensor {
  checkOptions('lrn', options, ['alpha', 'beta', 'k', 'layout']);
  const { alpha = 1e-4, beta = 0.75, k = 1, layout } = options;
  const before = Math.floor(checkCount('lrn', 'the size', size, 1) / 2);
  const settings = {
    before,
    after: size - 1 - before,
    bias: checkNumber('lrn', 'k', k),
    alpha: checkNumber('lrn', 'alpha', alpha) / size,
    beta: checkNumber('lrn', 'beta', beta),
  };
  const { leave } = conversionsOf('lrn', layout);
  return record('lrn', [x], (from) => leave(core.lrn(channelsLast('lrn', from.tensor(x), layout), settings)));
}

/** The options of `normalize`. */
export interface NormalizeOptions {
  /** The norm's exponent: 2 by default, or any from 1 to Infinity. */
  readonly p?: number;
  /** 1 by default, as in PyTorch. */
  readonly axis?: number;
  /** The least that it divides by, 1e-12 by default. */
  readonly epsilon?: number;
}

function pNorm(x: Value, p: number, axis: number): Value {
  if (p === Infinity) return core.max(core.abs(x), [axis], true);
  if (p === 1) return core.sum(core.abs(x), [axis], true);
  const total = core.sum(p === 2 ? core.square(x) : core.pow(core.abs(x), p), [axis], true);
  // A root has no finite slope at 0.
  const isZero = core.equal(total, 0);
  const positive = core.where(isZero, 1, total);
  return core.where(isZero, 0, p === 2 ? core.sqrt(positive) : core.pow(positive, 1 / p));
}

/** `x`, divided by its norm along an axis. */
export function normalize(x: Tensor, options: NormalizeOptions = {}): Tensor {
  const op = 'normalize';
  checkOptions(op, options, ['p', 'axis', 'epsilon']);
  const { p = 2, axis = 1, epsilon = 1e-12 } = options;
  if (typeof p !== 'number' || !(p >= 1)) invalid(op, `p must be 1 or more, not ${core.quoted(p)}`);
  checkNumber(op, 'epsilon', epsilon, 'zero or more');
  return record(op, [x], (from) =>
    core.inFullWidth(checkFloat(op, from.tensor(x)), (wide) =>
      core.div(wide, core.maximum(pNorm(wide, p, core.axisOf(op, axis, wide.rank)), epsilon)),
    ),
  );
}
