import {
  accumulatorOf,
  cast,
  checkOptions,
  type DType,
  invalid,
  movingAverage,
  mul,
  type Shape,
  show,
} from '@sinter/core';
import { checkFlags } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import * as ops from '../ops/index.js';
import { record } from '../record.js';
import { innerScope } from '../scope.js';
import type { Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { dtypeIn, type LayerOptions, parameter } from './initial.js';
import { buffer, Module } from './module.js';

/** What every normalisation layer takes. */
export interface NormLayerOptions extends LayerOptions {
  /** Added to the variance. The default is that of the function of the same name. */
  readonly epsilon?: number;
  /** Whether it learns a weight and a bias. True by default, but for `InstanceNorm`. */
  readonly affine?: boolean;
}

/** The options of `LayerNorm`. */
export interface LayerNormLayerOptions extends NormLayerOptions {
  /** False leaves out the bias, and keeps the weight. */
  readonly bias?: boolean;
}

/** The options of `GroupNorm` and `InstanceNorm`. */
export interface ChannelNormLayerOptions extends NormLayerOptions {
  /** Whether the channels are axis 1, which is the default, or the last axis. */
  readonly layout?: ops.Layout;
}

/** The options of `BatchNorm`. */
export interface BatchNormLayerOptions extends ChannelNormLayerOptions {
  /** How far each batch moves the running statistics, 0.1 by default. */
  readonly momentum?: number;
}

const COMMON = ['epsilon', 'affine', 'dtype'] as const;

abstract class Norm extends Module {
  /** Starts as ones. */
  weight: Variable | undefined;
  /** Starts as zeros. */
  bias: Variable | undefined;
  readonly #op: string;
  readonly #shape: Shape;
  readonly #epsilon: number | undefined;

  constructor(op: string, sizes: number | Shape, options: LayerNormLayerOptions) {
    super();
    const shape = [sizes].flat();
    const { affine = true, bias = true, epsilon } = options;
    checkFlags(op, { affine, bias });
    const dtype = dtypeIn(op, options);
    for (const size of shape) checkBounds(op, 'a whole number, one or more', { 'a size': size });
    if (epsilon !== undefined) checkBounds(op, 'zero or more', { epsilon });
    this.weight = affine ? parameter(() => ops.ones(shape, dtype)) : undefined;
    this.bias = affine && bias ? parameter(() => ops.zeros(shape, dtype)) : undefined;
    this.#op = op;
    this.#shape = shape;
    this.#epsilon = epsilon;
  }

  /**
   * The options for an op that normalises the last axes of `x`.
   * @internal
   */
  protected overLastAxes(x: Tensor): { weight?: Tensor; epsilon?: number; axes: number } {
    const axes = this.#shape.length;
    this.#check(x, x?.shape?.slice(-axes), `the last axes ${show(this.#shape)}`);
    return { weight: this.weight, epsilon: this.#epsilon, axes };
  }

  /**
   * The options for an op that treats each channel of `x` by itself.
   * @internal
   */
  protected overChannels(x: Tensor, layout: ops.Layout | undefined): ops.NormOptions {
    const channels = layout === 'channels-last' ? x?.shape?.slice(-1) : x?.shape?.slice(1, 2);
    this.#check(x, channels, `${this.#shape[0]} channels, ${layout ?? 'channels-first'}`);
    return { weight: this.weight, bias: this.bias, epsilon: this.#epsilon, layout };
  }

  /** The op checks the sizes only against a weight, and there may be none. It rejects what is no tensor. */
  #check(x: Tensor, sizes: Shape | undefined, wanted: string): void {
    if (sizes && String(sizes) !== String(this.#shape)) invalid(this.#op, `it takes ${wanted}, not ${show(x.shape)}`);
  }
}

/** Normalises the last axes, whose lengths are `shape`, to a mean of 0 and a variance of 1. */
export class LayerNorm extends Norm {
  constructor(shape: number | readonly number[], options: LayerNormLayerOptions = {}) {
    checkOptions('LayerNorm', options, [...COMMON, 'bias']);
    super('LayerNorm', shape, options);
  }

  /** A tensor of the same shape. */
  forward(x: Tensor): Tensor {
    return ops.layerNorm(x, { ...this.overLastAxes(x), bias: this.bias });
  }
}

/** Divides the last axes, whose lengths are `shape`, by their root mean square. It has no bias. */
export class RMSNorm extends Norm {
  constructor(shape: number | readonly number[], options: NormLayerOptions = {}) {
    checkOptions('RMSNorm', options, COMMON);
    super('RMSNorm', shape, { ...options, bias: false });
  }

  /** A tensor of the same shape. */
  forward(x: Tensor): Tensor {
    return ops.rmsNorm(x, this.overLastAxes(x));
  }
}

/** Normalises each group of channels of each sample. */
export class GroupNorm extends Norm {
  readonly #groups: number;
  readonly #layout: ops.Layout | undefined;

  constructor(groups: number, channels: number, options: ChannelNormLayerOptions = {}) {
    checkOptions('GroupNorm', options, [...COMMON, 'layout']);
    checkBounds('GroupNorm', 'a whole number, one or more', { groups, channels });
    if (channels % groups !== 0) invalid('GroupNorm', `${channels} channels do not split into ${groups} groups`);
    super('GroupNorm', channels, options);
    this.#groups = groups;
    this.#layout = options.layout;
  }

  /** A tensor of the same shape. */
  forward(x: Tensor): Tensor {
    return ops.groupNorm(x, this.#groups, this.overChannels(x, this.#layout));
  }
}

/** Normalises each channel of each sample, over any number of spatial axes. */
export class InstanceNorm extends Norm {
  readonly #layout: ops.Layout | undefined;

  constructor(channels: number, options: ChannelNormLayerOptions = {}) {
    checkOptions('InstanceNorm', options, [...COMMON, 'layout']);
    super('InstanceNorm', channels, { ...options, affine: options.affine ?? false });
    this.#layout = options.layout;
  }

  /** A tensor of the same shape. */
  forward(x: Tensor): Tensor {
    return ops.instanceNorm(x, this.overChannels(x, this.#layout));
  }
}

/**
 * Normalises each channel over the batch and any spatial axes, as PyTorch's `BatchNorm1d` to `BatchNorm3d` do: by the
 * batch's statistics in training, and otherwise by their running averages.
 */
export class BatchNorm extends Norm {
  /** The running average of the batches' means. */
  readonly running_mean: Variable;
  /** The running average of the batches' unbiased variances. */
  readonly running_var: Variable;
  /** How many batches it has trained on. */
  readonly num_batches_tracked: Variable;
  readonly #momentum: number;
  readonly #layout: ops.Layout | undefined;

  constructor(channels: number, options: BatchNormLayerOptions = {}) {
    checkOptions('BatchNorm', options, [...COMMON, 'layout', 'momentum']);
    const { momentum = 0.1, layout } = options;
    checkBounds('BatchNorm', 'from 0 to 1', { momentum });
    super('BatchNorm', channels, options);
    const statistic = (shape: Shape, start: typeof ops.zeros, dtype: DType): Variable =>
      innerScope(() => buffer(start(shape, dtype)));
    const wide = accumulatorOf(dtypeIn('BatchNorm', options));
    this.running_mean = statistic([channels], ops.zeros, wide);
    this.running_var = statistic([channels], ops.ones, wide);
    this.num_batches_tracked = statistic([], ops.zeros, 'int64');
    this.#momentum = momentum;
    this.#layout = layout;
  }

  /** A tensor of the same shape. In training it also updates the running statistics. */
  forward(x: Tensor): Tensor {
    const options = this.overChannels(x, this.#layout);
    if (!this.training) return ops.batchNorm(x, this.running_mean, this.running_var, options);
    return innerScope(() => {
      const { output, mean, variance } = ops.batchNormTraining(x, options);
      const count = x.size / mean.size;
      if (count < 2) invalid('BatchNorm', `training needs 2 or more values for each channel, not ${show(x.shape)}`);
      this.#track(this.running_mean, mean, 1);
      this.#track(this.running_var, variance, count / (count - 1));
      this.num_batches_tracked.assign(ops.add(this.num_batches_tracked, 1));
      return output;
    });
  }

  #track(average: Variable, statistic: Tensor, correction: number): void {
    const fixed = ops.stopGradient(statistic);
    const next = record('BatchNorm', [average, fixed], (from) =>
      movingAverage(from.tensor(average), mul(cast(from.tensor(fixed), average.dtype), correction), this.#momentum),
    );
    average.assign(next);
  }
}
