import { type AttentionOptions, attentionStages } from '../ops/attention.js';
import { sumToShape } from '../ops/batch-statistics.js';
import { matmul } from '../ops/matmul.js';
import { inFullWidth } from '../ops/statistics.js';
import { cast, mul, widen } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import { Value } from '../value.js';
import { withOptionalInputs } from './hand-written.js';
import type { Gradients } from './rule.js';
import { softmaxGradient } from './softmax.js';

/**
 * The gradient describes the weights again instead of using those of the forward pass, which can therefore still be one
 * kernel that never stores them.
 */
export function attention(
  query: Value,
  key: Value,
  value: Value,
  options: Omit<AttentionOptions, 'softcap' | 'sink'>,
): Value {
  const { causal, emptyRows, scale = 1 / Math.sqrt(query.shape[3]), offset = 0 } = options;
  const [fixedOffset, movingOffset] = offset instanceof Value ? [0, offset] : [offset, undefined];
  const stagesOf = (inputs: Gradients) => {
    const [q, k, v] = inputs as readonly Value[];
    const [bias, dropout, mask, moving] = inputs.slice(3);
    return attentionStages(q, k, v, { scale, causal, emptyRows, bias, dropout, mask, offset: moving ?? fixedOffset });
  };
  return withOptionalInputs(
    ['attention', scale, causal, emptyRows, fixedOffset],
    [query, key, value, options.bias, options.dropout, options.mask, movingOffset],
    (inputs) => [stagesOf(inputs).output],
    ([dOutput], inputs) => {
      const [q, k, v] = inputs as readonly Value[];
      const [bias, dropout] = inputs.slice(3);
      const thinned = (x: Value): Value => (dropout ? mul(x, cast(dropout, x.dtype)) : x);
      const { weights } = stagesOf(inputs);
      const [batch, groups] = k.shape;
      const rows = (q.shape[1] / groups) * q.shape[2];
      const grouped = (x: Value): Value => reshape(x, [batch, groups, rows, x.shape[3]]);
      const scaled = (x: Value): Value => inFullWidth(x, (wide) => mul(wide, scale));
      const dy = grouped(cast(dOutput as Value, v.dtype));
      const dWeights = reshape(widen(matmul(dy, v, { transposeB: true })), weights.shape);
      const dScores = softmaxGradient(thinned(dWeights), weights, 3);
      const dProducts = grouped(cast(dScores, q.dtype));
      return [
        reshape(matmul(dProducts, scaled(k)), q.shape),
        matmul(dProducts, grouped(scaled(q)), { transposeA: true }),
        matmul(grouped(cast(thinned(weights), v.dtype)), dy, { transposeA: true }),
        bias && cast(sumToShape(dScores, bias.shape), bias.dtype),
      ];
    },
  )[0];
}
