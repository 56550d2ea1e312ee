import { accumulatorOf, isFloat } from '../dtype.js';
import { invalid } from '../errors.js';
import { add, cast, div, equal, exp, lessEqual, maximum, mul, sub, tanh, where } from '../primitives/elementwise.js';
import { iota } from '../primitives/sources.js';
import { concat, reshape } from '../primitives/views.js';
import { equalDims, show, withRank } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import { Value } from '../value.js';
import { narrow, stack } from './layout.js';
import { matmul } from './matmul.js';
import { softmax } from './normalization.js';
import { inFullWidth, max, sum } from './statistics.js';

/** Each tensor broadcasts to the scores, [batch, heads, queries, keys]. */
export interface AttentionOptions {
  /** Multiplies the scores. The default is 1 / √headDim. */
  readonly scale?: number;
  /** Squeezes the scores to within ± this, ahead of the bias and the masks. 0 leaves them alone. */
  readonly softcap?: number;
  /** Floats that are added to the scores. */
  readonly bias?: Value;
  /** Bool: true where a query may see a key. */
  readonly mask?: Value;
  /** Query i sees the keys up to i + `offset`. */
  readonly causal?: boolean;
  /** How many keys come before the first query's own, as those of a cache do. It may be int32 data. */
  readonly offset?: Dim | Value;
  /** For each row, one more score that takes its share of the softmax and has no value. */
  readonly sink?: Value;
  /** Multiplies the weights after the softmax. */
  readonly dropout?: Value;
  /** What a query gives if all its scores are −∞: NaN, as a bare softmax does (the default), or zeros. */
  readonly emptyRows?: 'nan' | 'zero';
}

/** Attention's result, and the scores on the way to it, which are at least 32 bits wide. */
export interface AttentionTerms {
  readonly scaled: Value;
  readonly capped: Value;
  readonly masked: Value;
  readonly weights: Value;
  readonly output: Value;
}

function checkOperands(q: Value, k: Value, v: Value): void {
  const reject = (problem: string): never => {
    const [query, key, value] = [q, k, v].map(({ dtype, dims }) => dtype + show(dims));
    return invalid('attention', `${problem} (query ${query}, key ${key}, value ${value})`);
  };
  if ([q, k, v].some(({ rank }) => rank !== 4)) reject('each operand must be [batch, heads, length, headDim]');
  if (!isFloat(q.dtype) || k.dtype !== q.dtype || !isFloat(v.dtype)) reject('it takes floats, of one dtype to compare');
  if (!equalDims(k.dims.slice(0, 3), v.dims.slice(0, 3)))
    reject('the keys and the values differ outside their head dimension');
  if (!equalDims([q.dims[0], q.dims[3]], [k.dims[0], k.dims[3]]))
    reject('the queries and the keys need one batch and head dimension');
  if (q.shape[1] % k.shape[1] !== 0) reject("the queries' heads must be a multiple of the keys'");
}

/** Whether `x` broadcasts to `dims`. */
const spreadsTo = (x: Value, dims: Dims): boolean =>
  x.rank <= dims.length &&
  withRank(x.dims, dims.length).every(
    (size, axis) => size === 1 || dim.equal(size, dim.hint(size) === dim.hint(dims[axis]) ? dims[axis] : 1),
  );

function fitted(name: string, x: Value, dims: Dims): Value {
  if (!spreadsTo(x, dims)) invalid('attention', `the ${name} ${show(x.dims)} does not broadcast to ${show(dims)}`);
  return x;
}

function applyMasks(scores: Value, { bias, mask, causal, offset = 0 }: AttentionOptions): Value {
  const { dims, dtype } = scores;
  let masked = bias ? add(scores, cast(fitted('bias', bias, dims), dtype)) : scores;
  if (mask) masked = where(fitted('mask', mask, dims), masked, -Infinity);
  const [queries, keys] = dims.slice(2);
  const seesAll = !(offset instanceof Value) && dim.provesAtMost(dim.sub(keys, 1), offset);
  if (!causal || seesAll) return masked;
  const last = add(reshape(iota(queries), [queries, 1]), offset);
  return where(fitted('offset', lessEqual(iota(keys), last), dims), masked, -Infinity);
}

function weightsOf(scores: Value, { sink, emptyRows = 'nan' }: AttentionOptions): Value {
  if (!sink && emptyRows === 'nan') return softmax(scores);
  const extra = sink && cast(fitted('sink', sink, scores.dims.with(3, 1)), scores.dtype);
  const highest = max(scores, [3], true);
  const top = extra ? maximum(highest, extra) : highest;
  const powers = exp(sub(scores, top));
  const total = sum(powers, [3], true);
  const weights = div(powers, extra ? add(total, exp(sub(extra, top))) : total);
  return emptyRows === 'zero' ? where(equal(top, -Infinity), 0, weights) : weights;
}

/** [batch, heads, queries, n] with the heads that share the keys `k` as more rows, so that no key or value is repeated. */
export function sharingKeys(x: Value, k: Value): Value {
  const [batch, heads, queries, width] = x.dims;
  const groups = dim.pin(k.dims[1]);
  return reshape(x, [batch, groups, dim.mul(dim.pin(heads) / groups, queries), width]);
}

/** The terms of `attention` that come before its softmax. */
export function scoreTerms(
  q: Value,
  k: Value,
  v: Value,
  options: AttentionOptions,
): Pick<AttentionTerms, 'scaled' | 'capped' | 'masked'> {
  checkOperands(q, k, v);
  // The fused kernel is made for its head dimensions, so those are pinned with the heads.
  const [heads, headDim] = [q.shape[1], q.shape[3], v.shape[3]];
  const { scale = 1 / Math.sqrt(headDim), softcap = 0 } = options;
  // Scaling first keeps a float16 product from overflowing.
  const scaledQ = inFullWidth(q, (wide) => mul(wide, scale));
  const products = matmul(sharingKeys(scaledQ, k), k, { transposeB: true });
  const scaled = cast(reshape(products, [q.dims[0], heads, q.dims[2], k.dims[2]]), accumulatorOf(q.dtype));
  const capped = softcap > 0 ? mul(tanh(div(scaled, softcap)), softcap) : scaled;
  return { scaled, capped, masked: applyMasks(capped, options) };
}

/** As `attention`, with the terms that some hosts return. Those that go unused cost nothing. */
export function attentionTerms(q: Value, k: Value, v: Value, options: AttentionOptions = {}): AttentionTerms {
  const terms = scoreTerms(q, k, v, options);
  const { masked } = terms;
  const weights = dim.isZero(k.dims[2]) ? masked : weightsOf(masked, options);
  const kept = options.dropout ? mul(weights, cast(options.dropout, weights.dtype)) : weights;
  const mixed = matmul(sharingKeys(cast(kept, v.dtype), k), v);
  return { ...terms, weights, output: cast(reshape(mixed, masked.dims.with(3, v.dims[3])), q.dtype) };
}

/**
 * softmax(q · kᵀ · scale) · v, over [batch, heads, length, headDim]. The keys and values may have fewer heads than the
 * queries: each then serves a run of neighbouring query heads.
 */
export const attention = (q: Value, k: Value, v: Value, options: AttentionOptions = {}): Value =>
  attentionTerms(q, k, v, options).output;

/**
 * Rotary position embedding: turns pairs of elements of the last axis, one pair for each element of the last axis of
 * `cos` and `sin`, and leaves the rest. A pair is two neighbours if `interleaved`, and otherwise one from each half.
 */
export function rotate(x: Value, cos: Value, sin: Value, interleaved = false): Value {
  const [headDim, pairs] = [x.shape.at(-1) ?? 0, cos.shape.at(-1) ?? 0];
  const pairShape = [...x.dims.slice(0, -1), pairs];

  if (!spreadsTo(cos, pairShape) || cos.rank === 0 || 2 * pairs > headDim || !equalDims(cos.dims, sin.dims)) {
    invalid('rotate', `cos ${show(cos.dims)} and sin ${show(sin.dims)} do not fit the pairs of ${show(x.dims)}`);
  }
  return inFullWidth(x, (wide) => {
    const [a, b] = [0, 1].map((i) =>
      interleaved ? narrow(wide, -1, i, pairs, 2) : narrow(wide, -1, i * pairs, pairs),
    );
    const [c, s] = [cos, sin].map((table) => cast(table, wide.dtype));
    const rotated = [sub(mul(a, c), mul(b, s)), add(mul(a, s), mul(b, c))];
    const parts = interleaved ? [reshape(stack(rotated, -1), x.dims.with(-1, 2 * pairs))] : rotated;
    return concat([...parts, narrow(wide, -1, 2 * pairs, headDim - 2 * pairs)], -1);
  });
}
