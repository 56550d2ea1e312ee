import * as core from '@sinter/core';
import { checkOptions, invalid } from '@sinter/core';
import { checkCount, checkFlag, checkNumber } from '../arguments.js';
import { drawKey } from '../random/generator.js';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';
import { checkIndices } from './indexing.js';

/** The options of `attention`. */
export interface AttentionOptions {
  /** Query i sees only the keys up to i + `offset`. It may be combined with a mask. */
  readonly causal?: boolean;
  /**
   * For `causal`: how many keys come before the first query's own, as those of a cache do. 0 by default. A tensor has
   * one number, or one for each item of the batch.
   */
  readonly offset?: number | Tensor;
  /** Broadcasts to [batch, heads, queries, keys]: bool, true where a key may be seen, or floats added to the scores. */
  readonly mask?: Tensor;
  /** Multiplies the scores. 1 / √headDim by default. */
  readonly scale?: number;
  /** The probability that each attention weight is zeroed, as `dropout` would. 0 by default. */
  readonly dropout?: number;
}

/** One offset, or one for each item of the batch, as int32 that broadcasts to the scores. */
function offsetsOf(given: core.Value, [batch, , queries = 0, keys = 0]: core.Shape): core.Value {
  const isLinedUp = given.rank === 4 && given.shape[3] === 1;
  if (!isLinedUp && given.size !== 1 && !core.sameShape(given.shape, [batch])) {
    invalid('attention', `the offset must be one number, or [${batch}] for the batch, not ${core.show(given.shape)}`);
  }
  // Beyond these bounds a query sees no key, or all of them, and adding its position could overflow.
  const offsets = core.cast(core.clamp(given, -queries, keys), 'int32');
  return isLinedUp ? offsets : core.reshape(offsets, [given.size, 1, 1, 1]);
}

/**
 * softmax(query · keyᵀ · scale) · value, over [batch, heads, length, headDim]. The keys and values may have fewer heads
 * than the queries: each then serves a run of neighbouring query heads. A query that may see no key gives zeros.
 *
 * @example
 * sn.attention(query, key, value, { causal: true });
 */
export function attention(query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions = {}): Tensor {
  const op = 'attention';
  checkOptions(op, options, ['causal', 'offset', 'mask', 'scale', 'dropout']);
  const causal = checkFlag(op, 'causal', options.causal);
  if (!causal && options.offset !== undefined) invalid(op, 'an offset has a meaning only with causal: true');
  const { offset = 0 } = options;
  const rate = checkNumber(op, 'dropout', options.dropout ?? 0, 'from 0 to 1');
  return record(op, [query, key, value], (from) => {
    const [q, k, v] = [query, key, value].map((given) => from.factor(given));
    if (v.dtype !== q.dtype) invalid(op, `the operands must have one dtype, not ${q.dtype} and ${v.dtype}`);
    const mask = from.optional(options.mask);
    const additive = mask !== undefined && core.isFloat(mask.dtype);
    if (mask && !additive && mask.dtype !== 'bool') invalid(op, `the mask must be bool or floats, not ${mask.dtype}`);
    const scores = [...q.shape.slice(0, -1), k.shape.at(-2) ?? 0];
    return core.differentiable.attention(q, k, v, {
      causal,
      offset:
        typeof offset === 'number'
          ? checkCount(op, 'the offset', offset, 0)
          : offsetsOf(checkIndices(op, from.tensor(offset)), scores),
      scale: options.scale === undefined ? undefined : checkNumber(op, 'the scale', options.scale),
      ...(additive ? { bias: mask } : { mask }),
      dropout: rate > 0 ? { key: drawKey(from), rate } : undefined,
      emptyRows: mask || typeof offset !== 'number' ? 'zero' : 'nan',
    });
  });
}
