import { checkOptions, invalid, show } from '@sinter/core';
import { checkFlags } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import * as ops from '../ops/index.js';
import { uniform } from '../random/distributions.js';
import { innerScope } from '../scope.js';
import { handleOf, type Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { dtypeIn, parameter } from './initial.js';
import { Linear, type LinearOptions } from './linear.js';
import { Module } from './module.js';

/** The options of `MultiheadAttention`. */
export interface MultiheadAttentionOptions extends LinearOptions {
  /** The rate of dropout on the attention weights in training, 0 by default. */
  readonly dropout?: number;
  /** Whether sequences are [batch, length, width]. By default they are [length, batch, width], as in PyTorch. */
  readonly batchFirst?: boolean;
}

/** What the queries of `MultiheadAttention` attend to. */
export interface AttendOptions {
  /** The queries themselves by default. */
  readonly key?: Tensor;
  /** The keys by default. */
  readonly value?: Tensor;
  /** Whether a query sees only the keys up to its own position. */
  readonly causal?: boolean;
  /**
   * As for `attention`: it broadcasts to [batch, heads, queries, keys], and a bool mask is true where a query may look.
   * That is the opposite of the bool masks of PyTorch's layer.
   */
  readonly mask?: Tensor;
}

const OP = 'MultiheadAttention';

/** Attention in `heads` heads, between projections of the queries, keys and values and one of the result. */
export class MultiheadAttention extends Module {
  /** [3 · width, width]: the projections of the queries, the keys and the values. */
  in_proj_weight: Variable;
  /** [3 · width]. */
  in_proj_bias: Variable | undefined;
  /** The projection of the result. */
  out_proj: Linear;
  readonly #heads: number;
  readonly #dropout: number;
  readonly #batchFirst: boolean;

  constructor(width: number, heads: number, options: MultiheadAttentionOptions = {}) {
    super();
    checkOptions(OP, options, ['bias', 'dropout', 'batchFirst', 'dtype']);
    const { bias = true, dropout: rate = 0, batchFirst = false } = options;
    checkFlags(OP, { bias, batchFirst });
    const dtype = dtypeIn(OP, options);
    checkBounds(OP, 'a whole number, one or more', { width, heads });
    checkBounds(OP, 'from 0 to 1', { dropout: rate });
    if (width % heads !== 0) invalid(OP, `a width of ${width} does not split into ${heads} heads`);
    // Glorot's bound, for width inputs and 3 · width outputs.
    const high = Math.sqrt(6 / (4 * width));
    this.in_proj_weight = parameter(() => uniform([3 * width, width], { low: -high, high, dtype }));
    this.in_proj_bias = bias ? parameter(() => ops.zeros([3 * width], dtype)) : undefined;
    this.out_proj = new Linear(width, width, { bias, dtype });
    innerScope(() => this.out_proj.bias?.assign(ops.zeros([width], dtype)));
    this.#heads = heads;
    this.#dropout = rate;
    this.#batchFirst = batchFirst;
  }

  /** A tensor of the shape of `query`. */
  forward(query: Tensor, options: AttendOptions = {}): Tensor {
    checkOptions(OP, options, ['key', 'value', 'causal', 'mask']);
    const { key = query, value = key, causal, mask } = options;
    const width = this.in_proj_weight.shape[1];
    for (const sequence of [query, key, value]) {
      const { shape } = handleOf(OP, sequence).value;
      if (shape.length === 3 && shape[2] === width) continue;
      invalid(OP, `it takes [${this.#batchFirst ? 'batch, length' : 'length, batch'}, ${width}], not ${show(shape)}`);
    }
    return innerScope(() => {
      const [q, k, v] = this.#project([query, key, value], width).map((x) => {
        const inHeads = ops.reshape(x, [x.shape[0], x.shape[1], this.#heads, width / this.#heads]);
        return ops.transpose(inHeads, this.#batchFirst ? [0, 2, 1, 3] : [1, 2, 0, 3]);
      });
      const mixed = ops.attention(q, k, v, { causal, mask, dropout: this.training ? this.#dropout : 0 });
      const joined = ops.transpose(mixed, this.#batchFirst ? [0, 2, 1, 3] : [2, 0, 1, 3]);
      return this.out_proj.forward(ops.reshape(joined, query.shape));
    });
  }

  #project(sequences: readonly Tensor[], width: number): Tensor[] {
    const { in_proj_weight: weight, in_proj_bias: bias } = this;
    if (sequences.every((x) => x === sequences[0])) return ops.split(ops.linear(sequences[0], weight, bias), width, -1);
    const [weights, biases] = [ops.split(weight, width, 0), bias && ops.split(bias, width, 0)];
    return sequences.map((x, i) => ops.linear(x, weights[i], biases?.[i]));
  }
}
