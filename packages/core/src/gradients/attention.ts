import { type AttentionOptions, attentionTerms, scoreTerms, sharingKeys } from '../ops/attention.js';
import { sumToShape } from '../ops/batch-statistics.js';
import { narrow } from '../ops/layout.js';
import { matmul } from '../ops/matmul.js';
import { dropoutMask } from '../ops/noise.js';
import { inFullWidth, sum } from '../ops/statistics.js';
import { softmaxStatistics } from '../primitives/attention-gradient.js';
import { cast, div, equal, exp, mul, sub, where, widen } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { withOptionalInputs } from './hand-written.js';
import type { Gradients } from './rule.js';

/**
 * A function that describes the softmax's weights anew at each call, from statistics that all calls share. With one
 * reader each, they can be computed within that reader's kernel. Where they are not, equal values are merged again.
 */
function weightsFrom(q: Value, k: Value, v: Value, options: AttentionOptions): () => Value {
  const scores = (): Value => scoreTerms(q, k, v, options).masked;
  const statistics = softmaxStatistics(scores());
  const [top, total] = [0, 1].map((i) => narrow(statistics, 3, i, 1));
  const unlessEmpty = (x: Value): Value => (options.emptyRows === 'zero' ? where(equal(top, -Infinity), 0, x) : x);
  const [shift, factor] = [top, div(1, total)].map(unlessEmpty);
  return () => mul(exp(sub(scores(), shift)), factor);
}

const thinned = (x: Value, { dropout }: AttentionOptions): Value => (dropout ? mul(x, cast(dropout, x.dtype)) : x);

function forward(q: Value, k: Value, v: Value, options: AttentionOptions): Value {
  if (!options.dropout || dim.isZero(k.dims[2])) return attentionTerms(q, k, v, options).output;
  const kept = cast(thinned(weightsFrom(q, k, v, options)(), options), v.dtype);
  return cast(reshape(matmul(sharingKeys(kept, k), v), q.dims.with(3, v.dims[3])), q.dtype);
}

/** The gradients of the queries, the keys, the values and the bias. Only that of the bias needs the scores in memory. */
function backward(dOutput: Value, output: Value, [q, k, v]: readonly Value[], options: AttentionOptions): Gradients {
  const { bias, scale = 1 } = options;
  if (k.isEmpty) return [];
  const weights = weightsFrom(q, k, v, options);
  const dy = sharingKeys(cast(dOutput, v.dtype), k);
  // The mean of a row's gradients under its weights.
  const mean = sum(mul(widen(dOutput), widen(output)), [3], true);
  const dScores = (): Value => {
    const own = weights();
    const dWeights = cast(reshape(matmul(dy, v, { transposeB: true }), own.shape), own.dtype);
    return mul(own, sub(thinned(dWeights, options), cast(mean, own.dtype)));
  };
  const dProducts = (): Value => sharingKeys(cast(dScores(), q.dtype), k);
  const scaled = (x: Value): Value => inFullWidth(x, (wide) => mul(wide, scale));
  return [
    reshape(matmul(dProducts(), scaled(k)), q.shape),
    matmul(dProducts(), sharingKeys(scaled(q), k), { transposeA: true }),
    matmul(sharingKeys(cast(thinned(weights(), options), v.dtype), k), dy, { transposeA: true }),
    bias && cast(sumToShape(dScores(), bias.shape), bias.dtype),
  ];
}

/** Neither direction keeps the weights for the other, so both can run without storing them. */
export interface DifferentiableAttentionOptions extends Omit<AttentionOptions, 'softcap' | 'sink' | 'dropout'> {
  /** Each weight is zeroed with the probability `rate`. Both directions draw the same mask from the random `key`. */
  readonly dropout?: { readonly key: Value; readonly rate: number };
}

/** Neither direction keeps the weights or their mask for the other, so both can run without storing them. */
export function attention(query: Value, key: Value, value: Value, options: DifferentiableAttentionOptions): Value {
  const { causal, emptyRows, scale = 1 / Math.sqrt(query.shape[3]), offset = 0 } = options;
  const [fixedOffset, movingOffset] = offset instanceof Value ? [0, offset] : [offset, undefined];
  const rate = options.dropout?.rate ?? 0;
  const optionsIn = (inputs: Gradients): AttentionOptions => {
    const [q, k] = inputs as readonly Value[];
    const [bias, seed, mask, moving] = inputs.slice(3);
    const dropout =
      seed && dropoutMask(seed, [...q.shape.slice(0, -1), k.shape.at(-2) ?? 0], rate, rate === 1 ? 0 : 1 / (1 - rate));
    return { scale, causal, emptyRows, bias, dropout, mask, offset: moving ?? fixedOffset };
  };
  return withOptionalInputs(
    ['attention', scale, causal, emptyRows, fixedOffset, rate],
    [query, key, value, options.bias, options.dropout?.key, options.mask, movingOffset],
    (inputs) => [forward(...(inputs.slice(0, 3) as [Value, Value, Value]), optionsIn(inputs))],
    ([dOutput], inputs, [output]) => backward(dOutput as Value, output, inputs as readonly Value[], optionsIn(inputs)),
  )[0];
}
