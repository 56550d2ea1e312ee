import { type AttentionOptions, attentionTerms, sharingKeys } from '../ops/attention.js';
import { afterDropout, attentionGradient, weightsFrom } from '../ops/attention-gradient.js';
import { matmul } from '../ops/matmul.js';
import { dropoutMask } from '../ops/noise.js';
import { cast } from '../primitives/elementwise.js';
import { reshape } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { withOptionalInputs } from './hand-written.js';
import type { Gradients } from './rule.js';

function forward(q: Value, k: Value, v: Value, options: AttentionOptions): Value {
  if (!options.dropout || dim.isZero(k.dims[2])) return attentionTerms(q, k, v, options).output;
  const kept = cast(afterDropout(weightsFrom(q, k, v, options)(), options), v.dtype);
  return cast(reshape(matmul(sharingKeys(kept, k), v), q.dims.with(3, v.dims[3])), q.dtype);
}

const backward = (dOutput: Value, output: Value, [q, k, v]: readonly Value[], options: AttentionOptions): Gradients =>
  k.isEmpty ? [] : attentionGradient([q, k, v, output, dOutput], options);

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
