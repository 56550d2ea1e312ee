import { checkOptions } from '@sinter/core';
import { checkCount, checkNumber } from '../arguments.js';
import { full, type Layout, prelu } from '../ops/index.js';
import { conversionsOf } from '../ops/layout.js';
import type { Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { dtypeIn, type LayerOptions, parameter } from './initial.js';
import { Module } from './module.js';

/** The options of `PReLU`. */
export interface PReLUOptions extends LayerOptions {
  /** What the slopes start as, 0.25 by default. */
  readonly init?: number;
  /** `channels-first` by default. */
  readonly layout?: Layout;
}

/** A leaky ReLU whose slope is learnt: one for all channels, or one for each. */
export class PReLU extends Module {
  /** [channels]. */
  weight: Variable;
  readonly #layout: Layout | undefined;

  constructor(channels = 1, options: PReLUOptions = {}) {
    super();
    checkOptions('PReLU', options, ['init', 'layout', 'dtype']);
    conversionsOf('PReLU', options.layout);
    const shape = [checkCount('PReLU', 'channels', channels, 1)];
    this.weight = parameter(() =>
      full(shape, checkNumber('PReLU', 'init', options.init ?? 0.25), dtypeIn('PReLU', options)),
    );
    this.#layout = options.layout;
  }

  /** A tensor of the same shape. */
  forward(x: Tensor): Tensor {
    return prelu(x, this.weight, { layout: this.#layout });
  }
}
