import { checkOptions } from '@sinter/core';
import { checkFlag } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import { linear } from '../ops/index.js';
import type { Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { dtypeIn, type LayerOptions, scaledByFanIn } from './initial.js';
import { Module } from './module.js';

/** The options of `Linear`. */
export interface LinearOptions extends LayerOptions {
  /** Whether it has a bias, as it does by default. */
  readonly bias?: boolean;
}

/** x · weightᵀ + bias, over the last axis. */
export class Linear extends Module {
  /** [outputs, inputs]. Set it to another layer's weight to tie the two. */
  weight: Variable;
  /** [outputs]. */
  bias: Variable | undefined;

  constructor(inputs: number, outputs: number, options: LinearOptions = {}) {
    super();
    checkOptions('Linear', options, ['bias', 'dtype']);
    checkBounds('Linear', 'a whole number, one or more', { inputs, outputs });
    const bias = checkFlag('Linear', 'bias', options.bias, true);
    const dtype = dtypeIn('Linear', options);
    this.weight = scaledByFanIn([outputs, inputs], inputs, dtype);
    this.bias = bias ? scaledByFanIn([outputs], inputs, dtype) : undefined;
  }

  /** From […, inputs] to […, outputs]. */
  forward(x: Tensor): Tensor {
    return linear(x, this.weight, this.bias);
  }
}
