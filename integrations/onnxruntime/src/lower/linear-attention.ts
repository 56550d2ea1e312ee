// The two operators of Gated DeltaNet's layers. Opset 27 has both, without some of com.microsoft's attributes.

import {
  add,
  broadcastTo,
  cast,
  causalConv,
  dim,
  equalDims,
  invalid,
  linearAttention,
  reshape,
  show,
  silu,
  type Value,
  widen,
} from '@sinter/core';
import { FILTER_SIZES } from './convolution.js';
import { HEAD_SIZES, scaleOf } from './heads.js';
import type { LoweredNode, Rule, Rules, UnclaimedNode } from './node.js';

/** Whether each update rule has a decay, and a rate. */
const UPDATE_RULES = new Map([
  ['linear', [false, false]],
  ['gated', [true, false]],
  ['delta', [false, true]],
  ['gated_delta', [true, true]],
]);

const refuseWindow = (node: UnclaimedNode): string | false =>
  node.flag('state_window') && 'it keeps a window of states';

/** [batch, length, heads · size] to [batch, length, heads, size]. */
function byHead(name: string, x: Value, heads: number): Value {
  if (x.rank !== 3 || !(heads >= 1 && Number.isInteger(heads)) || dim.pin(x.dims[2]) % heads !== 0)
    invalid('linearAttention', `the ${name} ${show(x.dims)} is not [batch, length, width] with ${heads} heads`);
  return reshape(x, [x.dims[0], x.dims[1], heads, dim.pin(x.dims[2]) / heads]);
}

function lowerAttention(node: LoweredNode): Value[] {
  const [query, key, value] = node.inputs;
  const [heads, rule] = [node.number('kv_num_heads', 0), node.text('update_rule', 'gated_delta')];
  const [decay, beta] = ['decay', 'beta'].map((name, i) => {
    if (!UPDATE_RULES.get(rule)?.[i]) return undefined;
    return node.optional(4 + i) ?? invalid('linearAttention', `the rule '${rule}' needs the input ${name}`);
  });
  const queries = byHead('query', query, node.number('q_num_heads', 0));
  // The keys may have fewer heads than the values, though no attribute says so.
  const keys = byHead('key', key, dim.pin(key.dims.at(-1) ?? 0) / dim.pin(queries.dims[3]));
  const { output, state } = linearAttention(queries, keys, byHead('value', value, heads), {
    state: node.optional(3),
    decay: decay && byHead('decay', decay, heads),
    beta: beta?.rank === 3 ? broadcastTo(beta, beta.dims.with(2, heads)) : beta,
    scale: scaleOf(node),
  });
  return [reshape(output, [...output.dims.slice(0, 2), dim.product(output.dims.slice(2))]), state];
}

function lowerConvolution(node: LoweredNode): Value[] {
  const [x, filters] = node.inputs;
  const [bias, past] = [node.optional(2), node.optional(3)];
  const axis = node.flag('channels_last') ? 1 : 2;
  // With the channels last, they may be spread over several axes.
  const flat = (y: Value): Value =>
    axis === 1 && y.rank > 3 ? reshape(y, [y.dims[0], y.dims[1], dim.product(y.dims.slice(2))]) : y;
  if (filters.rank !== 3 || filters.shape[1] !== 1)
    invalid('causalConv', `the weight must be [channels, 1, taps], not ${show(filters.dims)}`);
  const [channels, , taps] = filters.shape;
  if (bias && !equalDims(bias.dims, [channels]))
    invalid('causalConv', `the bias must be [${channels}], not ${show(bias.dims)}`);
  const options = { axis, dilation: node.number('dilation', 1), state: past && flat(past) } as const;
  const { output, state } = causalConv(flat(x), reshape(filters, [channels, taps]), options);
  const biased = bias ? add(output, widen(axis === 1 ? bias : reshape(bias, [channels, 1]))) : output;
  const y = node.text('activation', 'none') === 'none' ? biased : silu(biased);
  return [reshape(cast(y, x.dtype), x.dims), reshape(state, x.dims.with(axis, state.dims[axis]))];
}

const LINEAR: Rule = {
  except: 'with a `state_window`',
  pins: HEAD_SIZES,
  refuse(node) {
    const rule = node.text('update_rule', 'gated_delta');
    return refuseWindow(node) || (!UPDATE_RULES.has(rule) && `its update rule is '${rule}'`);
  },
  lower: lowerAttention,
};

const CAUSAL: Rule = {
  except: 'with a `state_window`, or more than one spatial axis',
  pins: FILTER_SIZES,
  refuse(node) {
    const [activation, axes] = [node.text('activation', 'none'), node.number('ndim', 1)];
    if (!['none', 'silu', 'swish'].includes(activation)) return `its activation is '${activation}'`;
    return refuseWindow(node) || (axes !== 1 && `it has ${axes} spatial axes`);
  },
  lower: lowerConvolution,
};

export const LINEAR_ATTENTION: Rules = {
  LinearAttention: LINEAR,
  CausalConvWithState: CAUSAL,
  'com.microsoft.LinearAttention': LINEAR,
  'com.microsoft.CausalConvWithState': CAUSAL,
};
