import { accumulatorOf, isFloat } from '../dtype.js';
import { invalid } from '../errors.js';
import { add, cast, div, equal, exp, lessEqual, maximum, mul, sub, tanh, where } from '../primitives/elementwise.js';
import { iota } from '../primitives/sources.js';
import { concat, reshape } from '../primitives/views.js';
import { type Shape, sameShape, show, withRank } from '../shape.js';
import type { Value } from '../value.js';
import { narrow, stack } from './layout.js';
import { matmul } from './matmul.js';
import { softmax } from './normalization.js';
import { inFullWidth, max, sum } from './statistics.js';

/** Each tensor broadcasts to the scores, [batch, heads, queries, keys]. */
export interface AttentionOptions {
  /** Multiplies the scores. The default is 1 / √depth. */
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
  readonly offset?: number | Value;
  /** For each row, one more score that takes its share of the softmax and has no value. */
  readonly sink?: Value;
  /** Multiplies the weights after the softmax. */
  readonly dropout?: Value;
  /** What a query gives if all its scores are −∞: NaN, as a bare softmax does (the default), or zeros. */
  readonly emptyRows?: 'nan' | 'zero';
}

/** Attention's result, and the scores on the way to it, which are at least 32 bits wide. */
export interface AttentionStages {
  readonly scaled: Value;
  readonly capped: Value;
  readonly masked: Value;
  readonly weights: Value;
  readonly output: Value;
}

function checkOperands(q: Value, k: Value, v: Value): void {
  const reject = (problem: string): never => {
    const [query, key, value] = [q, k, v].map(({ dtype, shape }) => dtype + show(shape));
    return invalid('attention', `${problem} (query ${query}, key ${key}, value ${value})`);
  };
  if ([q, k, v].some(({ rank }) => rank !== 4)) reject('each operand must be [batch, heads, length, depth]');
  if (!isFloat(q.dtype) || k.dtype !== q.dtype || !isFloat(v.dtype)) reject('it takes floats, of one dtype to compare');
  if (!sameShape(k.shape.slice(0, 3), v.shape.slice(0, 3)))
    reject('the keys and the values differ outside their depth');
  if (q.shape[0] !== k.shape[0] || q.shape[3] !== k.shape[3])
    reject('the queries and the keys need one batch and depth');
  if (q.shape[1] % k.shape[1] !== 0) reject("the queries' heads must be a multiple of the keys'");
}

function fitted(name: string, x: Value, shape: Shape): Value {
  if (x.rank > 4 || withRank(x.shape, 4).some((size, axis) => size !== 1 && size !== shape[axis])) {
    invalid('attention', `the ${name} ${show(x.shape)} does not broadcast to ${show(shape)}`);
  }
  return x;
}

function applyMasks(scores: Value, { bias, mask, causal, offset = 0 }: AttentionOptions): Value {
  const { shape, dtype } = scores;
  let masked = bias ? add(scores, cast(fitted('bias', bias, shape), dtype)) : scores;
  if (mask) masked = where(fitted('mask', mask, shape), masked, -Infinity);
  const [queries, keys] = shape.slice(2);
  const seesAll = typeof offset === 'number' && offset >= keys - 1;
  if (!causal || seesAll) return masked;
  const last = add(reshape(iota(queries), [queries, 1]), offset);
  return where(fitted('offset', lessEqual(iota(keys), last), shape), masked, -Infinity);
}

function weightsOf(scores: Value, { sink, emptyRows = 'nan' }: AttentionOptions): Value {
  if (!sink && emptyRows === 'nan') return softmax(scores);
  const extra = sink && cast(fitted('sink', sink, scores.shape.with(3, 1)), scores.dtype);
  const highest = max(scores, [3], true);
  const top = extra ? maximum(highest, extra) : highest;
  const powers = exp(sub(scores, top));
  const total = sum(powers, [3], true);
  const weights = div(powers, extra ? add(total, exp(sub(extra, top))) : total);
  return emptyRows === 'zero' ? where(equal(top, -Infinity), 0, weights) : weights;
}

/** As `attention`, with the stages that some hosts return. Those that go unused cost nothing. */
export function attentionStages(q: Value, k: Value, v: Value, options: AttentionOptions = {}): AttentionStages {
  checkOperands(q, k, v);
  const [batch, heads, queries, depth] = q.shape;
  const [, groups, keys] = k.shape;
  const { scale = 1 / Math.sqrt(depth), softcap = 0 } = options;
  // Heads that share their keys become more rows of one product, so no key or value is repeated.
  const grouped = (x: Value): Value => reshape(x, [batch, groups, (heads / groups) * queries, x.shape[3]]);
  const ungrouped = (x: Value): Value => reshape(x, [batch, heads, queries, x.shape[3]]);

  // Scaling first keeps a float16 product from overflowing.
  const scaledQ = inFullWidth(q, (wide) => mul(wide, scale));
  const scaled = cast(ungrouped(matmul(grouped(scaledQ), k, { transposeB: true })), accumulatorOf(q.dtype));
  const capped = softcap > 0 ? mul(tanh(div(scaled, softcap)), softcap) : scaled;
  const masked = applyMasks(capped, options);
  const weights = keys === 0 ? masked : weightsOf(masked, options);
  const kept = options.dropout ? mul(weights, cast(options.dropout, weights.dtype)) : weights;
  const output = cast(ungrouped(matmul(grouped(cast(kept, v.dtype)), v)), q.dtype);
  return { scaled, capped, masked, weights, output };
}

/**
 * softmax(q · kᵀ · scale) · v, over [batch, heads, length, depth]. The keys and values may have fewer heads than the
 * queries: each then serves a run of neighbouring query heads.
 */
export const attention = (q: Value, k: Value, v: Value, options: AttentionOptions = {}): Value =>
  attentionStages(q, k, v, options).output;

/**
 * Rotary position embedding: turns pairs of elements of the last axis, one pair for each element of the last axis of
 * `cos` and `sin`, and leaves the rest. A pair is two neighbours if `interleaved`, and otherwise one from each half.
 */
export function rotate(x: Value, cos: Value, sin: Value, interleaved = false): Value {
  const [depth, pairs] = [x.shape.at(-1) ?? 0, cos.shape.at(-1) ?? 0];
  const pairShape = [...x.shape.slice(0, -1), pairs];
  const fits =
    cos.rank <= x.rank && withRank(cos.shape, x.rank).every((size, i) => size === 1 || size === pairShape[i]);
  if (!fits || cos.rank === 0 || 2 * pairs > depth || !sameShape(cos.shape, sin.shape)) {
    invalid('rotate', `cos ${show(cos.shape)} and sin ${show(sin.shape)} do not fit the pairs of ${show(x.shape)}`);
  }
  return inFullWidth(x, (wide) => {
    const [a, b] = [0, 1].map((i) =>
      interleaved ? narrow(wide, -1, i, pairs, 2) : narrow(wide, -1, i * pairs, pairs),
    );
    const [c, s] = [cos, sin].map((table) => cast(table, wide.dtype));
    const turned = [sub(mul(a, c), mul(b, s)), add(mul(a, s), mul(b, c))];
    const parts = interleaved ? [reshape(stack(turned, -1), x.shape.with(-1, 2 * pairs))] : turned;
    return concat([...parts, narrow(wide, -1, 2 * pairs, depth - 2 * pairs)], -1);
  });
}
