import { axesUpTo, checkOptions, engineSettingsIn, invalid, quoted, sizeOf } from '@sinter/core';
import { checkFlags } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import { CONV_OPTIONS, CONV_TRANSPOSE_OPTIONS } from '../ops/convolution-options.js';
import * as ops from '../ops/index.js';
import { conversionsOf } from '../ops/layout.js';
import { slidingOver } from '../ops/sliding.js';
import { innerScope } from '../scope.js';
import type { Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { dtypeIn, scaledByFanIn } from './initial.js';
import type { LinearOptions } from './linear.js';
import { Module } from './module.js';

/** The options of `Conv1d` to `Conv3d`. `layout` is that of the input and the result: the weight keeps PyTorch's. */
export interface ConvLayerOptions extends Omit<ops.ConvOptions, 'bias'>, LinearOptions {}

/** The options of `ConvTranspose1d` to `ConvTranspose3d`. */
export interface ConvTransposeLayerOptions extends Omit<ops.ConvTransposeOptions, 'bias'>, LinearOptions {}

interface Kind {
  readonly name: string;
  readonly rank: number;
  readonly transposed: boolean;
  readonly apply: (x: Tensor, weight: Tensor, options: ops.ConvOptions) => Tensor;
}

abstract class Convolution extends Module {
  /** [outputs, inputs / groups, …window], or for a transposed convolution [inputs, outputs / groups, …window]. */
  weight: Variable;
  /** [outputs]. */
  bias: Variable | undefined;
  readonly #kind: Kind;
  readonly #options: ops.ConvOptions;

  constructor(kind: Kind, inputs: number, outputs: number, window: ops.Size, options: ConvTransposeLayerOptions) {
    super();
    const { name, rank, transposed } = kind;
    checkOptions(name, options, [...(transposed ? CONV_TRANSPOSE_OPTIONS : CONV_OPTIONS), 'dtype']);
    const { bias, dtype: _, ...passed } = options;
    const { groups = 1 } = passed;
    const sizes = typeof window === 'number' ? new Array<number>(rank).fill(window) : window;
    if (!Array.isArray(sizes) || sizes.length !== rank) {
      invalid(name, `the window must be one number or an array of ${rank}, not ${quoted(window)}`);
    }
    for (const size of sizes) checkBounds(name, 'a whole number, one or more', { 'the window': size });
    checkBounds(name, 'a whole number, one or more', { inputs, outputs, groups });
    if (inputs % groups !== 0 || outputs % groups !== 0) {
      invalid(name, `${inputs} inputs and ${outputs} outputs do not split into ${groups} groups`);
    }
    checkFlags(name, { bias, flip: passed.flip });
    // The op would reject these too, but only at the first call.
    slidingOver(name, sizes, sizes, passed);
    conversionsOf(name, passed.layout);
    engineSettingsIn(name, passed);
    const shape = transposed ? [inputs, outputs / groups, ...sizes] : [outputs, inputs / groups, ...sizes];
    const [fanIn, dtype] = [sizeOf(shape.slice(1)), dtypeIn(name, options)];
    this.weight = scaledByFanIn(shape, fanIn, dtype);
    this.bias = bias === false ? undefined : scaledByFanIn([outputs], fanIn, dtype);
    this.#kind = kind;
    this.#options = structuredClone(passed);
  }

  /** From [batch, inputs, …space] to [batch, outputs, …space], or with the channels last in both. */
  forward(x: Tensor): Tensor {
    const { rank, apply } = this.#kind;
    const options = { ...this.#options, bias: this.bias };
    if (options.layout !== 'channels-last') return apply(x, this.weight, options);
    return innerScope(() => apply(x, ops.transpose(this.weight, [0, ...axesUpTo(rank + 2).slice(2), 1]), options));
  }
}

/** `conv1d` with its weight and bias. */
export class Conv1d extends Convolution {
  constructor(inputs: number, outputs: number, window: ops.Size, options: ConvLayerOptions = {}) {
    super({ name: 'Conv1d', rank: 1, transposed: false, apply: ops.conv1d }, inputs, outputs, window, options);
  }
}

/** `conv2d` with its weight and bias. */
export class Conv2d extends Convolution {
  constructor(inputs: number, outputs: number, window: ops.Size, options: ConvLayerOptions = {}) {
    super({ name: 'Conv2d', rank: 2, transposed: false, apply: ops.conv2d }, inputs, outputs, window, options);
  }
}

/** `conv3d` with its weight and bias. */
export class Conv3d extends Convolution {
  constructor(inputs: number, outputs: number, window: ops.Size, options: ConvLayerOptions = {}) {
    super({ name: 'Conv3d', rank: 3, transposed: false, apply: ops.conv3d }, inputs, outputs, window, options);
  }
}

/** `convTranspose1d` with its weight and bias. */
export class ConvTranspose1d extends Convolution {
  constructor(inputs: number, outputs: number, window: ops.Size, options: ConvTransposeLayerOptions = {}) {
    super(
      { name: 'ConvTranspose1d', rank: 1, transposed: true, apply: ops.convTranspose1d },
      inputs,
      outputs,
      window,
      options,
    );
  }
}

/** `convTranspose2d` with its weight and bias. */
export class ConvTranspose2d extends Convolution {
  constructor(inputs: number, outputs: number, window: ops.Size, options: ConvTransposeLayerOptions = {}) {
    super(
      { name: 'ConvTranspose2d', rank: 2, transposed: true, apply: ops.convTranspose2d },
      inputs,
      outputs,
      window,
      options,
    );
  }
}

/** `convTranspose3d` with its weight and bias. */
export class ConvTranspose3d extends Convolution {
  constructor(inputs: number, outputs: number, window: ops.Size, options: ConvTransposeLayerOptions = {}) {
    super(
      { name: 'ConvTranspose3d', rank: 3, transposed: true, apply: ops.convTranspose3d },
      inputs,
      outputs,
      window,
      options,
    );
  }
}
