import { add, checkOptions, invalid, literal, momentumUpdate, mul, sgdUpdate } from '@sinter/core';
import { checkFlags } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import type { Trainable } from './named.js';
import { Optimizer, type OptimizerOptions, type Rule } from './optimizer.js';

/** The options of `SGD`. */
export interface SGDOptions extends OptimizerOptions {
  /** 0 by default. */
  readonly momentum?: number;
  /** Whether the momentum is Nesterov's. False by default. */
  readonly nesterov?: boolean;
}

function ruleFor(options: SGDOptions): Rule {
  checkOptions('SGD', options, ['learningRate', 'schedule', 'weightDecay', 'momentum', 'nesterov']);
  const { momentum = 0, nesterov = false } = options;
  checkBounds('SGD', 'zero or more', { momentum });
  checkFlags('SGD', { nesterov });
  if (nesterov && momentum === 0) invalid('SGD', 'nesterov needs a momentum above 0');
  return {
    name: 'SGD',
    weightDecay: 0,
    slots: momentum > 0 ? ['momentum_buffer'] : [],
    apply({ weight, gradient, slots, rate, weightDecay }) {
      const decayed = weightDecay > 0 ? add(gradient, mul(weight, weightDecay)) : gradient;
      const settings = { rate, momentum: literal(momentum, weight.dtype), nesterov };
      return (momentum > 0 ? momentumUpdate : sgdUpdate)(weight, decayed, slots, settings);
    },
  };
}

/** Stochastic gradient descent, as in PyTorch: the weight decay is added to the gradient, before the momentum. */
export class SGD extends Optimizer {
  constructor(trainable: Trainable, options: SGDOptions = {}) {
    super(trainable, options, ruleFor(options));
  }
}
