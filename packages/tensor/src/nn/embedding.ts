import { checkOptions, invalid } from '@sinter/core';
import { checkBounds } from '../bounds.js';
import { arange, embedding, notEqual, reshape, where } from '../ops/index.js';
import { normal } from '../random/distributions.js';
import type { Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { dtypeIn, type LayerOptions, parameter } from './initial.js';
import { Module } from './module.js';

/** The options of `Embedding`. */
export interface EmbeddingLayerOptions extends LayerOptions {
  /** A row that starts as zeros and gets no gradient. */
  readonly paddingIndex?: number;
}

/** A table of `count` vectors of `width` numbers each. */
export class Embedding extends Module {
  /** [count, width]. */
  weight: Variable;
  readonly #paddingIndex: number | undefined;

  constructor(count: number, width: number, options: EmbeddingLayerOptions = {}) {
    super();
    checkOptions('Embedding', options, ['paddingIndex', 'dtype']);
    checkBounds('Embedding', 'a whole number, one or more', { count, width });
    const { paddingIndex } = options;
    if (paddingIndex !== undefined && !(Number.isInteger(paddingIndex) && paddingIndex >= 0 && paddingIndex < count)) {
      invalid('Embedding', `paddingIndex must be one of the ${count} rows, not ${paddingIndex}`);
    }
    this.#paddingIndex = paddingIndex;
    this.weight = parameter(() => {
      const rows = normal([count, width], { dtype: dtypeIn('Embedding', options) });
      if (paddingIndex === undefined) return rows;
      return where(reshape(notEqual(arange(count), paddingIndex), [count, 1]), rows, 0);
    });
  }

  /** From integers […] to their rows […, width]. */
  forward(indices: Tensor): Tensor {
    return embedding(indices, this.weight, { paddingIndex: this.#paddingIndex });
  }
}
