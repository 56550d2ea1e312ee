// Choosing a language model's next token. Nothing is sorted, and every long reduction is cut into blocks, so each step
// has work for the whole GPU. No size depends on the text so far.

import { isFloat } from '../dtype.js';
import { invalid } from '../errors.js';
import {
  add,
  and,
  cast,
  div,
  equal,
  exp,
  less,
  lessEqual,
  log,
  log1p,
  minimum,
  mul,
  neg,
  or,
  sub,
  where,
  xor,
} from '../primitives/elementwise.js';
import { full, iota, random } from '../primitives/sources.js';
import { broadcastTo, reshape } from '../primitives/views.js';
import { show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { gatherAlong, scatterAlong } from './along-axis.js';
import { clamp } from './arithmetic.js';
import { expandDims, padAxis } from './layout.js';
import { argmax, max, min, sum } from './statistics.js';

/** A setting that is a float32 scalar, and not a number, can change from run to run of one program. */
export interface SamplingOptions {
  /** As for `random`. Without it, the most likely token is taken, and the next three are not used. */
  readonly key?: Value;
  /** Divides the logits. It is above 0. */
  readonly temperature?: Value | number;
  /** Draws among this many of the most likely tokens. 0 means all. */
  readonly topK?: number;
  /** Of those, draws among the fewest most likely tokens that have this share of the probability, and their equals. */
  readonly topP?: Value | number;
  /** Divides the positive logits of the tokens that are `seen`, and multiplies their negative ones. */
  readonly repetitionPenalty?: Value | number;
  /** Bool, which broadcasts to the logits. See `tokenMask` and `withTokens`. */
  readonly seen?: Value;
  /** Bool, which broadcasts to the logits: the tokens that are never chosen. */
  readonly suppressed?: Value;
  /** Int32, which broadcasts to the result: the token to give whatever the logits are, or −1. */
  readonly forced?: Value;
}

const FLOAT32_MAX = 3.4028234663852886e38;
const BLOCK = 256;
/** The sizes of block by which `largest` narrows its candidates. */
const LEVELS = [BLOCK, 16, 1];
/** Up to here, comparing all pairs of candidates is faster than searching for a threshold. */
const MAX_SELECTED = 128;
/** A threshold is one of `FAN_OUT ** ROUNDS` levels, which span log-probabilities down to `DEPTH` below the largest. */
const FAN_OUT = 16;
const ROUNDS = 5;
const DEPTH = 32;

const count = (flags: Value): Value => sum(cast(flags, 'int32'), [-1]);

/** [rows, n] as [rows, blocks, size], filled up with −∞. */
function inBlocks(x: Value, size: number): Value {
  const [rows, length] = x.dims;
  const blocks = dim.ceilDiv(length, size);
  return reshape(padAxis(x, 1, 0, dim.sub(dim.mul(blocks, size), length), -Infinity), [rows, blocks, size]);
}

/** The position of each row's first largest element. */
function firstLargest(x: Value): Value {
  if (dim.hint(x.dims[1]) <= 4 * BLOCK) return argmax(x, [1]);
  const blocks = inBlocks(x, BLOCK);
  const best = max(blocks, [2]);
  const positions = add(argmax(blocks, [2]), mul(iota(blocks.dims[1]), BLOCK));
  return min(where(equal(best, max(best, [1], true)), positions, 2 ** 31 - 1), [1]);
}

/** The ids of the `k` largest of each row, largest first. Of equals, the lower id comes first. */
function idsOfLargest(x: Value, ids: Value, k: number): Value {
  const [mine, other] = [expandDims(x, 2), expandDims(x, 1)];
  const ranks = count(or(less(mine, other), and(equal(mine, other), less(expandDims(ids, 1), expandDims(ids, 2)))));
  return sum(where(equal(expandDims(ranks, 1), expandDims(iota(k), 1)), expandDims(ids, 1), 0), [2]);
}

/** Each row's `k` largest elements and their positions. They lie in the `k` blocks whose own largest are largest. */
function largest(x: Value, k: number): { scores: Value; tokens: Value } {
  const [rows, length] = x.dims;
  const padded = reshape(inBlocks(x, BLOCK), [rows, -1]);
  const spread = (starts: Value, parts: number, apart: number): Value =>
    reshape(add(expandDims(starts, 2), mul(iota(parts), apart)), [rows, -1]);
  let starts = full([rows, 1], 0, 'int32');
  let span = dim.pin(dim.ceilDiv(length, BLOCK)) * BLOCK;
  for (const size of LEVELS) {
    starts = spread(starts, span / size, size);
    span = size;
    if (dim.atMost(starts.dims[1], k)) continue;
    const elements = size === BLOCK ? padded : gatherAlong(padded, spread(starts, size, 1), 1);
    const best = max(reshape(elements, [rows, -1, size]), [2]);
    starts = idsOfLargest(best, starts, k);
  }
  return { scores: gatherAlong(padded, starts, 1), tokens: starts };
}

/** Each row's highest level such that the elements at lower levels weigh less than `budget` together. */
function thresholdOf(levels: Value, weights: Value | number, budget: Value | number): Value {
  const weighed = weights instanceof Value ? expandDims(weights, 1) : weights;
  let found = full([levels.dims[0], 1], 0, 'int32');
  for (let round = ROUNDS - 1; round >= 0; round--) {
    const step = FAN_OUT ** round;
    const tried = add(found, mul(add(iota(FAN_OUT - 1), 1), step));
    const before = sum(where(less(expandDims(levels, 1), expandDims(tried, 2)), weighed, 0), [2]);
    found = add(found, mul(expandDims(count(less(before, budget)), 1), step));
  }
  return found;
}

/** `scores` with −∞ for all but the top k, and then all but the top p. Scores within 2⁻¹⁵ may count as equal. */
function truncated(scores: Value, topK: number | undefined, topP: Value | number | undefined): Value {
  if (topK === undefined && topP === undefined) return scores;
  const below = sub(max(scores, [1], true), scores);
  const levels = cast(minimum(mul(below, FAN_OUT ** ROUNDS / DEPTH), FAN_OUT ** ROUNDS), 'int32');
  let weights = exp(neg(below));
  let last: Value | undefined;
  if (topK !== undefined) {
    last = thresholdOf(levels, 1, topK);
    weights = where(lessEqual(levels, last), weights, 0);
  }
  if (topP !== undefined) {
    const nucleus = thresholdOf(levels, weights, mul(sum(weights, [1], true), topP));
    last = last ? minimum(last, nucleus) : nucleus;
  }
  return where(lessEqual(levels, last as Value), scores, -Infinity);
}

/** As `truncated` with a top p, for a few scores, largest first. */
function nucleusOf(scores: Value, topP: Value | number): Value {
  const weights = exp(sub(scores, max(scores, [1], true)));
  const before = sum(where(less(expandDims(scores, 2), expandDims(scores, 1)), expandDims(weights, 1), 0), [2]);
  return where(or(equal(before, 0), less(before, mul(sum(weights, [1], true), topP))), scores, -Infinity);
}

/** Draws a position of each row from its softmax, by the Gumbel-max trick. */
function drawn(scores: Value, key: Value): Value {
  // An unlikely token wins only on a number near 0, and 24 bits would leave too few of those.
  const fine = mul(random(xor(key, 0x9e3779b9), scores.dims), 2 ** -24);
  const uniform = clamp(add(random(key, scores.dims), fine), 2 ** -48, 1 - 2 ** -24);
  return firstLargest(sub(scores, log(neg(log1p(neg(uniform))))));
}

function checkSampling(logits: Value, { temperature, topK, topP, repetitionPenalty, seen }: SamplingOptions): void {
  const refuse = (problem: string): never => invalid('sample', problem);
  if (!isFloat(logits.dtype) || logits.rank === 0 || dim.isZero(logits.dims[logits.rank - 1]))
    refuse(`the logits must be floats with a last axis of tokens, not ${logits.dtype}${show(logits.dims)}`);
  for (const [name, given] of Object.entries({ temperature, repetitionPenalty }))
    if (typeof given === 'number' && !(given > 0 && given < Infinity)) refuse(`${name} must be above 0, not ${given}`);
  if (topK !== undefined && !(Number.isInteger(topK) && topK >= 0))
    refuse(`topK must be a whole number, zero or more, not ${topK}`);
  if (typeof topP === 'number' && !(topP >= 0 && topP <= 1)) refuse(`topP must be from 0 to 1, not ${topP}`);
  if ((repetitionPenalty ?? 1) !== 1 && !seen) refuse('a repetitionPenalty needs the tokens that were seen');
}

/** Divides the positive logits of the tokens that are `seen` by `penalty`, and multiplies their negative ones. */
export const withPenalty = (logits: Value, seen: Value, penalty: Value | number): Value =>
  where(broadcastTo(seen, logits.dims), where(less(logits, 0), mul(logits, penalty), div(logits, penalty)), logits);

function penalised(logits: Value, { repetitionPenalty = 1, seen, suppressed }: SamplingOptions): Value {
  const wide = cast(logits, 'float32');
  const x = seen && repetitionPenalty !== 1 ? withPenalty(wide, seen, repetitionPenalty) : wide;
  return suppressed ? where(broadcastTo(suppressed, x.dims), -Infinity, x) : x;
}

function chosen(logits: Value, { key, temperature = 1, topK = 0, topP = 1 }: SamplingOptions): Value {
  const finite = (x: Value): Value => where(lessEqual(x, FLOAT32_MAX), x, FLOAT32_MAX);
  if (!key || topK === 1) return firstLargest(finite(logits));
  const all = finite(temperature === 1 ? logits : div(logits, temperature));
  const k = topK === 0 || dim.atMost(all.dims[1], topK) ? undefined : topK;
  const p = topP === 1 ? undefined : topP;
  if (k === undefined || k > MAX_SELECTED) return drawn(truncated(all, k, p), key);
  const { scores, tokens } = largest(all, k);
  return gatherAlong(tokens, expandDims(drawn(p === undefined ? scores : nucleusOf(scores, p), key), 1), 1);
}

/**
 * An int32 token for each row of `logits`, whose last axis is the vocabulary. The options apply in the order penalty,
 * suppression, temperature, top k, top p. Of equally likely tokens the greedy choice is the first, and NaN wins.
 */
export function sampleTokens(logits: Value, options: SamplingOptions = {}): Value {
  checkSampling(logits, options);
  const outer = logits.dims.slice(0, -1);
  if (logits.isEmpty) return full(outer, 0, 'int32');
  const rows = reshape(penalised(logits, options), [dim.product(outer), logits.dims[outer.length]]);
  const tokens = reshape(chosen(rows, options), outer);
  const forced = options.forced && broadcastTo(options.forced, outer);
  return forced ? where(less(forced, 0), tokens, forced) : tokens;
}

/** Bool [..., vocabulary]: which tokens occur in each row of `tokens`. One outside the vocabulary is an error. */
export function tokenMask(tokens: Value, vocabulary: number): Value {
  const none = full(tokens.dims.with(-1, vocabulary), 0, 'int32');
  return cast(tokens.isEmpty ? none : scatterAlong('max', none, tokens, full(tokens.dims, 1, 'int32'), -1), 'bool');
}

/** A `tokenMask` with one more token in each row. */
export const withTokens = (mask: Value, tokens: Value): Value =>
  or(mask, equal(expandDims(tokens, -1), cast(iota(mask.dims[mask.rank - 1]), tokens.dtype)));
