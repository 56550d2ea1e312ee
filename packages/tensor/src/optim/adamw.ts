import { adamUpdate, checkOptions, div, expm1, invalid, literal, mul, neg, sqrt, sub, type Value } from '@sinter/core';
import { checkBounds } from '../bounds.js';
import type { Trainable } from './named.js';
import { Optimizer, type OptimizerOptions, type Rule } from './optimizer.js';

/** The options of `AdamW`. */
export interface AdamWOptions extends OptimizerOptions {
  /** How much of the gradients' running mean and mean square is kept at each step. [0.9, 0.999] by default. */
  readonly betas?: readonly [number, number];
  /** Added to the denominator, 1e-8 by default. */
  readonly epsilon?: number;
}

/** 1 − βⁿ, in a form that keeps its digits when β is near 1. */
const shareSeen = (beta: number, counts: Value): Value => neg(expm1(mul(counts, Math.log(beta))));

function ruleFor(options: AdamWOptions): Rule {
  checkOptions('AdamW', options, ['learningRate', 'schedule', 'weightDecay', 'betas', 'epsilon']);
  const { betas: given = [0.9, 0.999], epsilon = 1e-8 } = options;
  if (!Array.isArray(given) || given.length !== 2) invalid('AdamW', 'betas must be an array of two numbers');
  const betas: readonly number[] = [...given];
  checkBounds('AdamW', 'at least 0 and less than 1', { 'betas[0]': betas[0], 'betas[1]': betas[1] });
  checkBounds('AdamW', 'zero or more', { epsilon });
  const spread = (counts: Value): Value => sqrt(shareSeen(betas[1], counts));
  return {
    name: 'AdamW',
    weightDecay: 0.01,
    slots: ['exp_avg', 'exp_avg_sq'],
    // The bias corrections move into the rate and epsilon, which spares each element two divisions.
    corrections: [
      (counts) => div(spread(counts), shareSeen(betas[0], counts)),
      (counts) => mul(spread(counts), epsilon),
    ],
    apply({ weight, gradient, slots, rate, weightDecay, corrections }) {
      const number = (x: number): Value => literal(x, weight.dtype);
      const [first, second] = betas.map((beta) => ({ kept: number(beta), fresh: number(1 - beta) }));
      const decayed = weightDecay > 0 ? mul(weight, sub(1, mul(rate, weightDecay))) : weight;
      return adamUpdate(decayed, gradient, slots, {
        rate: mul(rate, corrections[0]),
        epsilon: corrections[1],
        first,
        second,
        firstPower: number(0),
        secondPower: number(0),
      });
    },
  };
}

/** Adam with decoupled weight decay, as in PyTorch. With `weightDecay: 0` it is plain Adam. */
export class AdamW extends Optimizer {
  constructor(trainable: Trainable, options: AdamWOptions = {}) {
    super(trainable, options, ruleFor(options));
  }
}
