import type { EngineOptions } from '@sinter/core';
import type { Tensor } from '../tensor.js';
import type { Layout } from './layout.js';
import type { Padding, Size } from './sliding.js';

/** The options of a convolution. The engine settings override the process's, for this op and its gradients. */
export interface ConvOptions extends EngineOptions {
  /** One number for each output channel, added to the result. */
  readonly bias?: Tensor;
  /** 1 by default. */
  readonly stride?: Size;
  /** None by default. */
  readonly padding?: Padding;
  /** The distance between a filter's taps, 1 by default. */
  readonly dilation?: Size;
  /** How many groups the channels split into, 1 by default. One for each channel is a depthwise convolution. */
  readonly groups?: number;
  /** Mirrors the filters, which makes it a true convolution instead of a cross-correlation. */
  readonly flip?: boolean;
  /** Of the input, the filters and the result. `channels-first` by default. */
  readonly layout?: Layout;
}

/** The options of a transposed convolution. Its padding is taken off the result, and `same` gives size · stride. */
export interface ConvTransposeOptions extends ConvOptions {
  /** Elements added at the end of each axis of the result, fewer than the stride. None by default. */
  readonly outputPadding?: Size;
}

export const CONV_OPTIONS = [
  'bias',
  'stride',
  'padding',
  'dilation',
  'groups',
  'flip',
  'layout',
  'algorithm',
  'workspaceLimit',
  'deterministic',
  'cudnn',
] as const;

export const CONV_TRANSPOSE_OPTIONS = [...CONV_OPTIONS, 'outputPadding'] as const;
