// The layers that carry a state of fixed size from token to token, as Gated DeltaNet and Mamba do.

import { invalid } from '../errors.js';
import { conv } from '../primitives/contractions.js';
import { add, cast, mul, widen } from '../primitives/elementwise.js';
import { stateScan } from '../primitives/linear-attention.js';
import { full } from '../primitives/sources.js';
import { concat, reshape } from '../primitives/views.js';
import { axesUpTo, equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { moveAxis, narrow, split } from './layout.js';

/** The shapes are those of `stateScan`. */
export interface LinearAttentionOptions {
  /** By default it is zeros. */
  readonly state?: Value;
  /** The logarithm of what the state is multiplied by before each token. */
  readonly decay?: Value;
  /** With it, the state is updated by the delta rule. */
  readonly beta?: Value;
  /** Multiplies the output. The default is 1 / √keyDim. */
  readonly scale?: number;
}

export interface StatefulResult {
  readonly output: Value;
  readonly state: Value;
}

/** Linear attention, gated or not, with or without the delta rule. The output is [B, T, most heads, valueDim]. */
export function linearAttention(
  queries: Value,
  keys: Value,
  values: Value,
  options: LinearAttentionOptions = {},
): StatefulResult {
  if (queries.rank !== 4 || values.rank !== 4)
    invalid('linearAttention', `${show(queries.dims)} and ${show(values.dims)} need four axes`);
  const [[batch, time, queryHeads, keyDim], [, , heads, valueDim]] = [queries.dims, values.dims];
  const { decay, beta, scale = dim.pin(keyDim) ** -0.5 } = options;
  const state = options.state ?? full([batch, heads, keyDim, valueDim], 0, values.dtype);
  const dims = [batch, time, Math.max(dim.pin(queryHeads), dim.pin(heads)), valueDim];
  if (dim.isZero(time)) return { output: full(dims, 0, values.dtype), state };
  const gates = [decay, beta].filter((gate) => gate !== undefined);
  const rows = stateScan([queries, keys, values, state, ...gates], { gated: !!decay, delta: !!beta });
  const [last, outputs] = split(
    rows,
    0,
    [state.dims, dims].map((sizes) => dim.product(sizes.slice(0, -1))),
  );
  return {
    output: cast(mul(reshape(outputs, dims), scale), values.dtype),
    state: cast(reshape(last, state.dims), state.dtype),
  };
}

export interface CausalConvOptions {
  /** The axis of time: 1, with the channels last, or 2. */
  readonly axis: 1 | 2;
  readonly dilation?: number;
  /** The (taps − 1) · dilation positions before the first. By default they are zeros. */
  readonly state?: Value;
}

/** Up to this many taps are summed one by one, which fuses with what follows and needs no change of layout. */
const MAX_UNROLLED_TAPS = 16;

/** A depthwise convolution by `filters`, [channels, taps], that sees no later position. The output has 32 bits or more. */
export function causalConv(x: Value, filters: Value, { axis, dilation = 1, state }: CausalConvOptions): StatefulResult {
  if (x.rank !== 3 || filters.rank !== 2 || filters.shape[1] < 1 || !dim.equal(filters.dims[0], x.dims[3 - axis]))
    invalid('causalConv', `the filters ${show(filters.dims)} need some taps for each channel of ${show(x.dims)}`);
  if (!(dilation >= 1)) invalid('causalConv', `the dilation must be 1 or more, not ${dilation}`);
  const [[channels, taps], time] = [filters.shape, x.dims[axis]];
  const reach = (taps - 1) * dilation;
  const before = x.dims.with(axis, reach);
  if (state && !equalDims(state.dims, before))
    invalid('causalConv', `the state must be ${show(before)}, not ${show(state.dims)}`);
  const joined = concat([state ?? full(before, 0, x.dtype), x], axis);
  const next = narrow(joined, axis, time, reach);
  if (x.isEmpty) return { output: widen(x), state: next };
  if (taps > MAX_UNROLLED_TAPS) {
    const y = conv(moveAxis(joined, axis, 1), reshape(filters, [channels, taps, 1]), {
      dilations: [dilation],
      groups: channels,
    });
    return { output: widen(moveAxis(y, 1, axis)), state: next };
  }
  const terms = axesUpTo(taps).map((tap) => {
    const weights = reshape(narrow(filters, 1, tap, 1), axis === 1 ? [channels] : [channels, 1]);
    return mul(widen(narrow(joined, axis, tap * dilation, time)), widen(weights));
  });
  return { output: terms.reduce((total, term) => add(total, term)), state: next };
}
