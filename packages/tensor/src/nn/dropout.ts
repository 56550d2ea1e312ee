import { checkBounds } from '../bounds.js';
import { dropout } from '../random/dropout.js';
import type { Tensor } from '../tensor.js';
import { Module } from './module.js';

/** `sn.dropout` in training, and nothing otherwise. */
export class Dropout extends Module {
  /** `rate` is the probability that an element is zeroed. */
  constructor(readonly rate = 0.5) {
    super();
    checkBounds('Dropout', 'from 0 to 1', { 'the rate': rate });
  }

  /** A tensor of the same shape. */
  forward(x: Tensor): Tensor {
    return dropout(x, this.training ? this.rate : 0);
  }
}
