// The recurrence of linear attention and of the delta rule, as one primitive, so that no graph grows with the sequence.

import { isFloat } from '../dtype.js';
import { invalid } from '../errors.js';
import { equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { result } from './sources.js';

export interface ScanSizes<Size extends Dim = Dim> {
  readonly batch: Size;
  readonly time: Size;
  readonly queryHeads: Size;
  readonly keyHeads: Size;
  /** Of the values and of the state. */
  readonly heads: Size;
  readonly keyDim: Size;
  readonly valueDim: Size;
  /** How many decays a head has for each token: 0, 1 or `keyDim`. */
  readonly decays: Size;
}

/** The sizes of a `stateScan`, from its operands' shapes. */
export function scanSizesOf<Size extends Dim>(shapes: readonly (readonly Size[])[], gated: boolean): ScanSizes<Size> {
  const [[batch, time, queryHeads, keyDim], [, , keyHeads], [, , heads, valueDim]] = shapes;
  return { batch, time, queryHeads, keyHeads, heads, keyDim, valueDim, decays: (gated ? shapes[4][3] : 0) as Size };
}

/**
 * For each token, each head's state S, [keyDim, valueDim], decays by exp(g), gains k ⊗ v or, by the delta rule,
 * k ⊗ β(v − Sᵀk), and gives Sᵀq. All of it is computed in float32.
 *
 * The operands are queries [B, T, queryHeads, keyDim], keys [B, T, keyHeads, keyDim], values [B, T, heads, valueDim], the
 * state [B, heads, keyDim, valueDim], then g [B, T, heads, 1 or keyDim] if `gated`, and β [B, T, heads] if `delta`.
 * Neighbouring heads share those of which there are fewer. The result has rows of valueDim: the last state's, and then
 * those of the outputs, [B, T, max(queryHeads, heads)].
 */
export function stateScan(inputs: readonly Value[], { gated, delta }: { gated: boolean; delta: boolean }): Value {
  const shapes = inputs.map(({ dims }) => dims);
  const reject = (problem: string): never => invalid('linearAttention', `${problem} (${shapes.map(show).join(', ')})`);
  if (!inputs.every(({ dtype }) => isFloat(dtype) && dtype !== 'float64')) reject('it takes floats of up to 32 bits');
  if (inputs.length !== 4 + Number(gated) + Number(delta) || inputs.slice(0, gated ? 5 : 4).some((x) => x.rank !== 4))
    reject('the queries, keys, values, state and decays need four axes');
  const sizes = scanSizesOf(shapes, gated);
  const { batch, time, valueDim } = sizes;
  const { queryHeads, keyHeads, heads, keyDim, decays } = Object.fromEntries(
    (['queryHeads', 'keyHeads', 'heads', 'keyDim', 'decays'] as const).map((name) => [name, dim.pin(sizes[name])]),
  );
  const wanted = [
    [batch, time, queryHeads, keyDim],
    [batch, time, keyHeads, keyDim],
    [batch, time, heads, valueDim],
    [batch, heads, keyDim, valueDim],
    ...(gated ? [[batch, time, heads, decays === 1 ? 1 : keyDim]] : []),
    ...(delta ? [[batch, time, heads]] : []),
  ];
  const odd = wanted.findIndex((dims, i) => !equalDims(dims, shapes[i]));
  if (odd >= 0) reject(`operand ${odd + 1} must be ${show(wanted[odd])}`);
  if (heads % keyHeads !== 0 || Math.max(queryHeads, heads) % Math.min(queryHeads, heads) !== 0)
    reject(`${queryHeads} query heads and ${keyHeads} key heads cannot share ${heads} states evenly`);
  if (keyDim === 0 || dim.isZero(time)) reject('it needs a token, and keys that are not empty');
  const rows = dim.mul(batch, dim.add(heads * keyDim, dim.mul(time, Math.max(queryHeads, heads))));
  return result({ kind: 'stateScan', gated, delta }, inputs, [rows, valueDim], 'float32');
}
