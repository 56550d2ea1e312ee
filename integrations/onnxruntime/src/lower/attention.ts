import {
  and,
  attentionTerms,
  cast,
  type Dim,
  dim,
  invalid,
  iota,
  less,
  padAxis,
  reshape,
  show,
  sub,
  type Value,
} from '@sinter/core';
import { afterPast, HEAD_SIZES, joinHeads, scaleOf, splitHeads } from './heads.js';
import type { LoweredNode, Rules } from './node.js';

/** What each `qk_matmul_output_mode` returns. */
const STAGES = ['scaled', 'capped', 'masked', 'weights'] as const;

const FLOAT64 = 11;

/** A mask may be shorter than the keys, and then hides the rest. */
function widened(mask: Value, keys: Dim): Value {
  const missing = dim.sub(keys, mask.dims.at(-1) ?? keys);
  return (dim.hint(missing) === 0 ? !dim.equal(missing, 0) : dim.less(0, missing))
    ? padAxis(mask, -1, 0, missing, mask.dtype === 'bool' ? 0 : -Infinity)
    : mask;
}

function lengthsOf(given: Value, batch: Dim): Value {
  if (!dim.equal(given.numel, batch))
    invalid('attention', `nonpad_kv_seqlen must be ${show([batch])}, not ${show(given.dims)}`);
  return reshape(cast(given, 'int32'), [batch, 1, 1, 1]);
}

function lower(node: LoweredNode): Value[] {
  const [query, key, value] = node.inputs;
  const [given, pastKey, pastValue, valid] = [3, 4, 5, 6].map((index) => node.optional(index));
  const heads = (x: Value, name: string): Value => (x.rank === 4 ? x : splitHeads(x, node.number(name, 0)));
  const q = heads(query, 'q_num_heads');
  const k = afterPast(pastKey, heads(key, 'kv_num_heads'));
  const v = afterPast(pastValue, heads(value, 'kv_num_heads'));

  const full = given && widened(given, k.dims[2]);
  const [mask, bias] = full?.dtype === 'bool' ? [full] : [undefined, full];
  const lengths = valid && lengthsOf(valid, q.dims[0]);
  const within = lengths && less(iota(k.dims[2]), lengths);
  const terms = attentionTerms(q, k, v, {
    scale: scaleOf(node),
    softcap: node.number('softcap', 0),
    bias,
    mask: mask && within ? and(mask, within) : (mask ?? within),
    causal: node.flag('is_causal'),
    offset: lengths && !pastKey ? sub(lengths, q.dims[2]) : (pastKey?.dims[2] ?? 0),
    emptyRows: 'zero',
  });
  const scores = cast(terms[STAGES[node.number('qk_matmul_output_mode', 0)]], q.dtype);
  return [query.rank === 3 ? joinHeads(terms.output) : terms.output, k, v, scores];
}

export const ATTENTION: Rules = {
  Attention: {
    pins: HEAD_SIZES,
    except: 'with a window, or a float64 softmax of narrower floats',
    refuse(node) {
      if (!STAGES[node.number('qk_matmul_output_mode', 0)]) return 'its qk_matmul_output_mode is unknown';
      if (['left', 'right'].some((side) => node.number(`${side}_window_size`, -1) >= 0)) return 'it has a window';
      return node.number('softmax_precision') === FLOAT64 && node.dtype !== 'float64' && 'its softmax is in float64';
    },
    lower,
  },
};
