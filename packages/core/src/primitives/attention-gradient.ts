// Attention's backward pass, and its forward pass with dropout, as sums over scores that are computed again each time.

import { traverse } from '../graph.js';
import type { OpOf } from '../op.js';
import type { Value } from '../value.js';
import { isPointwise } from './attention.js';
import { batchedMatmul } from './contractions.js';
import { cast, exp, sub, widen } from './elementwise.js';
import { reduce } from './reductions.js';
import { result } from './sources.js';
import { concat } from './views.js';

/** Along the last axis: the highest score, and then the sum of e^(score − highest). Their log-sum-exp would round more. */
export function softmaxStatistics(scores: Value): Value {
  const last = scores.rank - 1;
  const top = reduce('max', scores, [last]);
  return concat([top, reduce('sum', exp(sub(scores, top)), [last])], last);
}

/**
 * `reduceScores` takes [B, M, N] terms, which follow elementwise from one or two `scores`. It gives their softmax's
 * statistics, [B, M, 2]; their matmul with [B, N, E]; or that of their transpose with [B, M, E].
 */
export function decomposeReduceScores({ op, inputs: [terms, matrices], dtype }: Value): Value {
  const { form } = op as OpOf<'reduceScores'>;
  if (form === 'statistics') return softmaxStatistics(terms);
  const transposeA = form === 'transposedMatmul';
  return cast(batchedMatmul(widen(terms), widen(matrices), { transposeA, exact: true }), dtype);
}

/** The values of a `reduceScores` that never reach memory: those that follow in place from scores or random numbers. */
export function termsOf({ inputs: [terms] }: Value): Value[] {
  const found = new Set<Value>();
  for (const value of traverse([terms], (other) => other.numel !== terms.numel || !isPointwise(other))) {
    const isSource = value.op.kind === 'scores' || value.op.kind === 'random';
    if (value.numel === terms.numel && (isSource || value.inputs.some((input) => found.has(input)))) found.add(value);
  }
  return [...found];
}

export interface ReduceScoresOperands {
  readonly terms: Value;
  readonly products: readonly Value[];
  readonly matrices?: Value;
  /** Int32 [B, M, 1]. Outside these the terms are known to be 0, or for statistics −∞, so a kernel may skip them. */
  readonly firstKey?: Value;
  readonly lastKey?: Value;
}

export function operandsOfReduceScores(value: Value): ReduceScoresOperands {
  const { form, extras } = value.op as OpOf<'reduceScores'>;
  const [terms, ...others] = value.inputs;
  const matrices = form === 'statistics' ? undefined : others.shift();
  const products = termsOf(value).filter(({ op }) => op.kind === 'scores');
  return { terms, products, matrices, ...Object.fromEntries(extras.map((name, i) => [name, others[i]])) };
}

/**
 * The primitive for 16-bit self-attention with no mask but a causal one. It takes the queries, the keys, the values, the
 * result and its gradient, each as [batch, heads, length, headDim]. It gives the gradients of the first three side by side,
 * as [batch, length, all their heads · headDim], which is how one projection would have made them. `keepStatistics` may add a sixth
 * operand, the `logSumExp` of the forward step.
 */
export function fusedAttentionGradient(inputs: readonly Value[], op: OpOf<'attentionGradient'>): Value {
  const [q, k] = inputs;
  const width = (q.shape[1] + 2 * k.shape[1]) * q.shape[3];
  return result(op, inputs, [q.dims[0], q.dims[2], width], q.dtype);
}
