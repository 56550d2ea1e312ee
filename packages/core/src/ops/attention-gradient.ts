// Attention's gradient, written so that no kernel needs the scores in memory.

import { isHalf } from '../dtype.js';
import type { OpOf } from '../op.js';
import { fusedAttentionGradient, softmaxStatistics } from '../primitives/attention-gradient.js';
import { add, cast, div, equal, exp, log, mul, sub, where, widen } from '../primitives/elementwise.js';
import { concat, reshape, transpose } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { type AttentionOptions, scoreTerms, sharingKeys } from './attention.js';
import { sumToShape } from './batch-statistics.js';
import { narrow } from './layout.js';
import { matmul } from './matmul.js';
import { inFullWidth, sum } from './statistics.js';

/** Each row's highest score, and the total of e^(score − highest). */
function statisticsOf(q: Value, k: Value, v: Value, options: AttentionOptions): Value[] {
  const statistics = softmaxStatistics(scoreTerms(q, k, v, options).masked);
  return [0, 1].map((i) => narrow(statistics, 3, i, 1));
}

/**
 * A function that describes the softmax's weights anew at each call, from statistics that all calls share. With one
 * reader each, they can be computed within that reader's kernel. Where they are not, equal values are merged again.
 */
export function weightsFrom(q: Value, k: Value, v: Value, options: AttentionOptions): () => Value {
  const [top, total] = statisticsOf(q, k, v, options);
  const unlessEmpty = (x: Value): Value => (options.emptyRows === 'zero' ? where(equal(top, -Infinity), 0, x) : x);
  const [shift, factor] = [top, div(1, total)].map(unlessEmpty);
  return () => mul(exp(sub(scoreTerms(q, k, v, options).masked, shift)), factor);
}

export const afterDropout = (x: Value, { dropout }: AttentionOptions): Value =>
  dropout ? mul(x, cast(dropout, x.dtype)) : x;

/** The gradients of the queries, the keys, the values and any bias. Only that of the bias needs the scores in memory. */
function gradientsOf([q, k, v, output, dOutput, logSumExp]: readonly Value[], options: AttentionOptions): Value[] {
  const { bias, scale = 1 } = options;
  const weights = logSumExp
    ? () => exp(sub(scoreTerms(q, k, v, options).masked, logSumExp))
    : weightsFrom(q, k, v, options);
  const dy = sharingKeys(cast(dOutput, v.dtype), k);
  // The mean of a row's gradients under its weights.
  const mean = sum(mul(widen(dOutput), widen(output)), [3], true);
  const dScores = (): Value => {
    const own = weights();
    const dWeights = cast(reshape(matmul(dy, v, { transposeB: true }), own.dims), own.dtype);
    return mul(own, sub(afterDropout(dWeights, options), cast(mean, own.dtype)));
  };
  const dProducts = (): Value => sharingKeys(cast(dScores(), q.dtype), k);
  const scaled = (x: Value): Value => inFullWidth(x, (wide) => mul(wide, scale));
  return [
    reshape(matmul(dProducts(), scaled(k)), q.dims),
    matmul(dProducts(), sharingKeys(scaled(q), k), { transposeA: true }),
    matmul(sharingKeys(cast(afterDropout(weights(), options), v.dtype), k), dy, { transposeA: true }),
    ...(bias ? [cast(sumToShape(dScores(), bias.shape), bias.dtype)] : []),
  ];
}

const HEADS_INSIDE = [0, 2, 1, 3];

export function decomposeAttentionGradient({ op, inputs, dims }: Value): Value {
  const parts = gradientsOf(inputs, op as OpOf<'attentionGradient'>);
  return concat(
    parts.map((part) => reshape(transpose(part, HEADS_INSIDE), dims.with(2, part.shape[1] * part.shape[3]))),
    2,
  );
}

/** The log-sum-exp of each row of scores behind an `attentionGradient`, as float32 [batch, heads, length, 1]. */
export function logSumExpOf({ op, inputs }: Value): Value {
  const [q, k, v, , , kept] = inputs;
  if (kept) return kept;
  const [top, total] = statisticsOf(q, k, v, op as OpOf<'attentionGradient'>);
  return add(top, log(total));
}

/** The gradients of the queries, the keys, the values and any bias, given those three, the result and its gradient. */
export function attentionGradient(operands: readonly Value[], options: AttentionOptions): Value[] {
  const [q, k, v] = operands;
  const { bias, mask, dropout, scale = 1, causal = false, offset = 0 } = options;
  const isPlain = !bias && !mask && !dropout && (!causal || offset === 0);
  const isSelf = dim.same(q.dims[2], k.dims[2]) && q.shape[3] === v.shape[3];
  if (!isPlain || !isSelf || !operands.every(({ dtype }) => dtype === q.dtype && isHalf(dtype)))
    return gradientsOf(operands, options);
  const all = fusedAttentionGradient(operands, { kind: 'attentionGradient', scale, causal });
  let start = 0;
  return [q, k, v].map(({ dims: [batch, , length], shape }) => {
    const width = shape[1] * shape[3];
    start += width;
    return transpose(reshape(narrow(all, 2, start - width, width), [batch, length, shape[1], shape[3]]), HEADS_INSIDE);
  });
}
