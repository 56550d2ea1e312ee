// com.microsoft's Attention and MultiHeadAttention, which ONNX Runtime's optimiser makes of encoders and older
// decoders.

import {
  type AttentionOptions,
  accumulatorOf,
  add,
  and,
  attention,
  cast,
  type Dim,
  type Dims,
  dim,
  equal,
  equalDims,
  greater,
  invalid,
  iota,
  less,
  lessEqual,
  matmul,
  mul,
  narrow,
  not,
  or,
  reshape,
  sameShape,
  show,
  split,
  squeeze,
  stack,
  type Value,
} from '@sinter/core';
import { afterPast, HEAD_SIZES, joinHeads, scaleOf, splitHeads } from './heads.js';
import type { LoweredNode, Rules } from './node.js';

/**
 * Which keys are not padding. The mask gives a flag for each, or their ends. The ends may be followed by the starts, or
 * by the running totals of a packed batch, which say nothing more.
 */
function visibleKeys(mask: Value, [batch, , queries]: Dims, keys: Dim): Value {
  const column = (start: Dim): Value => reshape(narrow(mask, 0, start, batch), [batch, 1, 1, 1]);
  const isShaped = (...dims: Dims): boolean =>
    sameShape(mask.dims.map(dim.hint), dims.map(dim.hint)) && equalDims(mask.dims, dims);
  if (isShaped(batch) || isShaped(dim.add(dim.mul(3, batch), 2))) return less(iota(keys), column(0));
  if (isShaped(dim.mul(2, batch))) return and(less(iota(keys), column(0)), lessEqual(column(batch), iota(keys)));
  if (mask.rank === 2) return greater(reshape(mask, [mask.dims[0], 1, 1, mask.dims[1]]), 0);
  if (isShaped(batch, queries, keys)) return greater(reshape(mask, [batch, 1, queries, keys]), 0);
  return invalid('attention', `the mask ${show(mask.dims)} does not fit scores of ${show([batch, queries, keys])}`);
}

/** Each query sees the keys up to its own place after the past. As on the CPU provider, the last sees them all. */
function causalityOf(queries: Dim, keys: Dim, past: Dim): AttentionOptions {
  if (queries === 1) return {};
  if (dim.equal(dim.add(past, queries), keys)) return { causal: true, offset: past };
  const rows = reshape(iota(queries), [queries, 1]);
  return { mask: or(lessEqual(iota(keys), add(rows, past)), equal(rows, dim.sub(queries, 1))) };
}

interface Extras {
  readonly padding?: Value;
  readonly bias?: Value;
  readonly past?: Value;
}

function optionsOf(node: LoweredNode, q: Value, k: Value, { padding, bias, past }: Extras): AttentionOptions {
  // Padding is given a large finite penalty, so a row that is all padding still attends to it.
  const dtype = accumulatorOf(q.dtype);
  const hidden = padding && cast(not(visibleKeys(padding, q.dims, k.dims[2])), dtype);
  const penalty = hidden && mul(hidden, node.number('mask_filter_value', -10000));
  return {
    scale: scaleOf(node),
    bias: penalty && bias ? add(penalty, cast(bias, dtype)) : (penalty ?? bias),
    ...(node.flag('unidirectional') && causalityOf(q.dims[2], k.dims[2], past?.dims[2] ?? 0)),
  };
}

/** It projects its input to the queries, keys and values itself. Its cache is the keys and the values, stacked. */
function selfAttention(node: LoweredNode): Value[] {
  const [x, weights] = node.inputs;
  const [offsets, padding, cache, bias] = [2, 3, 4, 5].map((index) => node.optional(index));
  const product = matmul(x, weights);
  const widths = node.numbers('qkv_hidden_sizes') ?? new Array<number>(3).fill(weights.shape[1] / 3);
  const parts = split(offsets ? add(product, offsets) : product, -1, widths);
  const [q, key, value] = parts.map((part) => splitHeads(part, node.number('num_heads', 0)));
  const past = cache ? split(cache, 0, [1, 1]).map((half) => squeeze(half, [0])) : [];
  const [k, v] = [afterPast(past[0], key), afterPast(past[1], value)];
  const y = joinHeads(attention(q, k, v, optionsOf(node, q, k, { padding, bias, past: past[0] })));
  return node.hasExtraOutputs ? [y, stack([k, v], 0)] : [y];
}

/** The parts of [batch, length, heads, parts, headDim], each as [batch, length, heads · headDim]. */
function unpacked(x: Value): Value[] {
  const [[batch, length, heads, , headDim], parts] = [x.dims, x.shape[3]];
  return split(x, 3, new Array<number>(parts).fill(1)).map((part) =>
    reshape(part, [batch, length, dim.mul(heads, headDim)]),
  );
}

function multiHeadAttention(node: LoweredNode): Value[] {
  const [offsets, padding, bias, pastKey, pastValue] = [3, 4, 5, 6, 7].map((index) => node.optional(index));
  const heads = node.number('num_heads', 0);
  const operands = node.inputs.slice(0, 3).flatMap((x) => (x?.rank === 5 ? unpacked(x) : (x ?? [])));
  if (operands.length !== 3) invalid('attention', 'it needs queries, keys and values, apart or packed');
  const widths = operands.map(({ dims }) => (dims.length === 4 ? dim.mul(heads, dims[3]) : dims[2]));
  const parts = offsets && split(offsets, 0, widths);
  // Keys and values that come in heads were cached from the encoder, with their offsets already added.
  const [q, key, value] = operands.map((x, i) => (x.rank === 4 ? x : splitHeads(parts ? add(x, parts[i]) : x, heads)));
  const [k, v] = [afterPast(pastKey, key), afterPast(pastValue, value)];
  return [joinHeads(attention(q, k, v, optionsOf(node, q, k, { padding, bias, past: pastKey }))), k, v];
}

const SHARED_BUFFER = 'its cache is a buffer that is written in place';

export const MULTI_HEAD_ATTENTION: Rules = {
  'com.microsoft.Attention': {
    pins: HEAD_SIZES,
    except: 'with `do_rotary` or a shared cache buffer',
    refuse(node) {
      if (node.flag('past_present_share_buffer')) return SHARED_BUFFER;
      return node.flag('do_rotary') && 'it has a rotary embedding of its own';
    },
    lower: selfAttention,
  },
  'com.microsoft.MultiHeadAttention': {
    pins: HEAD_SIZES,
    except: 'with the `qk` output or a shared cache buffer',
    refuse(node) {
      if (node.input(8) || node.input(9)) return SHARED_BUFFER;
      return node.outputCount > 3 && 'its scores are asked for';
    },
    lower: multiHeadAttention,
  },
};
