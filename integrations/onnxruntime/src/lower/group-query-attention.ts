// com.microsoft's GroupQueryAttention, the attention of most exported language models.

import {
  add,
  all,
  and,
  attention,
  check,
  type Dim,
  type Dims,
  dim,
  equalDims,
  expandDims,
  full,
  gather,
  invalid,
  iota,
  less,
  lessEqual,
  literal,
  mul,
  narrow,
  padAxis,
  reshape,
  rotate,
  show,
  split,
  sub,
  take,
  transpose,
  type Value,
  where,
} from '@sinter/core';
import { afterPast, HEAD_SIZES, joinHeads, normaliseHeads, scaleOf, splitHeads } from './heads.js';
import type { LoweredNode, Rules, UnclaimedNode } from './node.js';
import { positionsOf } from './rotary.js';
import { uniformSizeOf } from './uniform.js';

const INPUTS = { pastKey: 3, pastValue: 4, lastKeys: 5, total: 6, cos: 7, sin: 8, positions: 9, bias: 10, sink: 11 };
/** The inputs that hold the gains of the queries' norm and of the keys'. */
const NORMS = [14, 15];

function headsOf(node: LoweredNode): Value[] {
  const [heads, groups] = [node.number('num_heads', 0), node.number('kv_num_heads', 0)];
  const [query, key, value] = node.inputs;
  if (key && value) return [splitHeads(query, heads), splitHeads(key, groups), splitHeads(value, groups)];
  return split(splitHeads(query, heads + 2 * groups), 1, [heads, groups, groups]);
}

/** The queries, keys and values. The norms come before the rotation, and before the keys reach the cache. */
function operandsOf(node: LoweredNode): Value[] {
  const gains = NORMS.map((index) => node.optional(index));
  if (!gains[0] !== !gains[1]) invalid('attention', 'q_norm_weight and k_norm_weight must be given together');
  const epsilon = node.number('qk_norm_epsilon', 1e-6);
  return headsOf(node).map((x, i) => (gains[i] ? normaliseHeads(x, gains[i], epsilon) : x));
}

/** The sizes of one run. `room` is the length of the past that is given. */
interface Lengths {
  readonly length: Dim;
  readonly total: Dim;
  readonly room: Dim;
  readonly isFirstPrompt: boolean;
  /** Every sequence fills the past, and has no padding among its new tokens. */
  readonly isFull: boolean;
}

/** For each sequence, [batch, 1], how many keys it has before the new ones. A first prompt is padded at its end. */
function startsOf(node: LoweredNode, lastKeys: Value, lengths: Lengths): Value {
  const { length, total, room, isFirstPrompt, isFull } = lengths;
  if (isFirstPrompt || isFull) return full(lastKeys.dims, isFull ? room : 0, 'int32');
  const starts = sub(lastKeys, dim.sub(length, 1));
  const limit = dim.min(room, dim.sub(total, length));
  // As a literal, the limit would be part of a kernel, which would be compiled again for each token.
  const fits = all(and(lessEqual(0, starts), lessEqual(starts, node.host.constant([limit], [], 'int32'))));
  const count = dim.isSymbolic(limit)
    ? 'as many keys as the past has, and total_sequence_length allows'
    : `${limit} keys in the past`;
  return check(starts, fits, `attention: seqlens_k must leave 0 to ${count}`);
}

/** For each position of a cache, the new entry that lies `offsets`, [batch, capacity], after its sequence's start. */
function entriesAt(fresh: Value, offsets: Value): Value {
  const [batch, heads, length, headDim] = fresh.dims;
  if (length === 1) return fresh;
  const rows = reshape(transpose(fresh, [0, 2, 1, 3]), [dim.mul(batch, length), heads, headDim]);
  return transpose(gather(rows, add(offsets, reshape(mul(iota(batch), length), [batch, 1])), 0), [0, 2, 1, 3]);
}

/** A cache of `capacity` positions: each sequence's past, then its new entries, then zeros. */
function cacheOf(past: Value | undefined, fresh: Value, starts: Value, capacity: Dim): Value {
  const [batch, , length] = fresh.dims;
  const offsets = sub(iota(capacity), starts);
  const at = reshape(offsets, [batch, 1, capacity, 1]);
  const written = where(less(at, length), entriesAt(fresh, offsets), 0);
  return past ? where(less(at, 0), padAxis(past, 2, 0, dim.sub(capacity, past.dims[2])), written) : written;
}

/** The cache that another layer has filled, with zeros beyond each sequence's end. */
function sharedCacheOf(past: Value | undefined, lastKeys: Value, { total, room }: Lengths): Value {
  if (!past || dim.less(room, total))
    invalid('attention', `with no new keys, the past must hold all ${dim.hint(total)}`);
  return where(reshape(lessEqual(iota(room), lastKeys), [lastKeys.dims[0], 1, room, 1]), past, 0);
}

/** The cosines and sines for the new tokens, which lie at `places`. A first prompt counts on from its first position id. */
function anglesOf(node: LoweredNode, places: Value, { length, total, isFirstPrompt }: Lengths): Value[] {
  const [cos, sin, given] = [INPUTS.cos, INPUTS.sin, INPUTS.positions].map((index) => node.optional(index));
  if (!cos || !sin) invalid('attention', 'do_rotary needs cos_cache and sin_cache');
  const ids = given && isFirstPrompt ? narrow(reshape(given, [given.numel]), 0, 0, 1) : given;
  const positions = ids ? positionsOf(ids, length) : places;
  return [cos, sin].map((table) =>
    expandDims((!ids && dim.atMost(total, table.dims[0]) ? gather : take)(table, positions, 0), 1),
  );
}

function sinkOf(node: LoweredNode): Value | undefined {
  const sink = node.optional(INPUTS.sink);
  if (sink) return reshape(sink, [sink.numel, 1, 1]);
  return node.number('smooth_softmax') === 1 ? literal(0, 'float32') : undefined;
}

function lower(node: LoweredNode): Value[] {
  const [query, key, value] = operandsOf(node);
  const [batch, , length] = query.dims;
  const given = node.inputs[INPUTS.lastKeys];
  const [total] = node.sizes(INPUTS.total) as Dims;
  if (!dim.equal(given.numel, batch))
    invalid('attention', `seqlens_k must be ${show([batch])}, not ${show(given.dims)}`);
  if (total === undefined || dim.less(total, length)) {
    invalid(
      'attention',
      `total_sequence_length is ${show(node.sizes(INPUTS.total) ?? [])}, but ${dim.hint(length)} tokens are new`,
    );
  }
  const [pastKey, pastValue] = [node.optional(INPUTS.pastKey), node.optional(INPUTS.pastValue)];
  const room = pastKey?.dims[2] ?? 0;
  const lastKeys = reshape(given, [batch, 1]);
  const last = uniformSizeOf(given);
  const isFull = last !== undefined && equalDims([dim.add(last, 1), dim.add(room, length)], [total, total]);
  const lengths = { length, total, room, isFull, isFirstPrompt: isFull ? room === 0 : dim.equal(length, total) };
  const starts = startsOf(node, lastKeys, lengths);
  const places = length === 1 ? starts : add(starts, iota(length));

  const [cos, sin] = node.flag('do_rotary') ? anglesOf(node, places, lengths) : [];
  const turn = (x: Value): Value => (cos ? rotate(x, cos, sin, node.flag('rotary_interleaved')) : x);
  // A model's cache either grows with each run or has room to spare, so one program need not serve both.
  const capacity = dim.less(room, total) ? total : room;
  const cacheAfter = (past: Value | undefined, fresh: Value): Value =>
    isFull ? afterPast(past, fresh) : cacheOf(past, fresh, starts, capacity);
  const isShared = dim.isZero(key.dims[2]) && !dim.isZero(length);
  if (!isShared && !equalDims([key.dims[2], value.dims[2]], [length, length])) {
    invalid('attention', 'the keys and the values must be as long as the queries, or empty');
  }
  const caches = isShared
    ? [pastKey, pastValue].map((past) => sharedCacheOf(past, lastKeys, lengths))
    : [cacheAfter(pastKey, turn(key)), cacheAfter(pastValue, value)];
  const [k, v] = caches.map((cache) => (isFull && !isShared ? cache : narrow(cache, 2, 0, total)));

  const window = node.number('local_window_size', -1);
  const masks: Value[] = [];
  // In all but a first prompt, the causal mask already ends where the sequence does.
  if (lengths.isFirstPrompt && !isFull) masks.push(lessEqual(iota(total), reshape(lastKeys, [batch, 1, 1, 1])));
  if (window >= 0) masks.push(less(sub(reshape(places, [batch, 1, length, 1]), iota(total)), window));
  const bias = node.optional(INPUTS.bias);
  const y = attention(turn(query), k, v, {
    scale: scaleOf(node),
    softcap: node.number('softcap', 0),
    bias: bias && narrow(bias, -1, 0, total),
    mask: masks.length > 1 ? and(masks[0], masks[1]) : masks[0],
    causal: true,
    offset: isFull ? room : reshape(starts, [batch, 1, 1, 1]),
    sink: sinkOf(node),
    emptyRows: 'zero',
  });
  return [joinHeads(y), ...caches];
}

function refuse(node: UnclaimedNode): string | false {
  if (node.flag('qk_output')) return 'its scores are asked for';
  if (!node.flag('causal', true)) return 'it is not causal';
  if (node.flag('sliding_window_cache')) return 'its cache slides';
  const isQuantized = ['k', 'v'].some((part) => node.text(`${part}_quant_type`, 'NONE') !== 'NONE');
  return Boolean(isQuantized || node.input(12) || node.input(13)) && 'its cache is quantised';
}

export const GROUP_QUERY_ATTENTION: Rules = {
  'com.microsoft.GroupQueryAttention': {
    except: 'with the `qk` output, a quantised or sliding cache, or no causal mask',
    pins: HEAD_SIZES,
    hostInputs: [INPUTS.total],
    refuse,
    lower,
  },
};
