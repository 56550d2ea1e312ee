// Attention as two fused primitives with elementwise work between them, such as a scale and a mask. They always share a
// step, so the scores never reach memory.

import type { OpOf } from '../op.js';
import { Value } from '../value.js';
import { batchedMatmul } from './contractions.js';
import { add, cast, div, equal, exp, lessEqual, log, maximum, notEqual, sub, where, widen } from './elementwise.js';
import { reduce } from './reductions.js';
import { iota } from './sources.js';
import { reshape, transpose } from './views.js';

/** `scores` takes queries [B, M, D] and keys [B, N, D], and gives their products [B, M, N]. */
export function decomposeScores({ inputs: [queries, keys], dtype }: Value): Value {
  return cast(batchedMatmul(widen(queries), widen(keys), { transposeB: true, exact: true }), dtype);
}

/** The softmax within an `attend`: each row's highest score, e^(score − highest), and their total. */
function softmaxPartsOf({ op, inputs }: Value): { top: Value; powers: Value; total: Value } {
  const [{ extras }, [given]] = [op as OpOf<'attend'>, inputs];
  const { firstKey, lastKey, sink } = Object.fromEntries(extras.map((name, i) => [name, inputs[2 + i]]));
  const keys = iota(given.dims[2]);
  let scores = firstKey ? where(lessEqual(firstKey, keys), given, -Infinity) : given;
  if (lastKey) scores = where(lessEqual(keys, lastKey), scores, -Infinity);
  const highest = reduce('max', scores, [2]);
  const top = sink ? maximum(highest, sink) : highest;
  const powers = exp(sub(scores, top));
  const total = reduce('sum', powers, [2]);
  return { top, powers, total: sink ? add(total, exp(sub(sink, top))) : total };
}

/**
 * `attend` gives softmax(scores) · values. Its B · M rows of results are counted as [samples, heads, queries], and
 * stored as [samples, queries, heads, E]. M is a multiple of the queries: it is larger if heads share their keys.
 */
export function decomposeAttend(attend: Value): Value {
  const { op, inputs, dims, dtype } = attend;
  const [{ zeroRows }, [, values]] = [op as OpOf<'attend'>, inputs];
  const { top, powers, total } = softmaxPartsOf(attend);
  const softmax = div(powers, total);
  const dropped = zeroRows === 'nan' ? notEqual(softmax, softmax) : equal(top, -Infinity);
  const weights = zeroRows === 'none' ? softmax : where(dropped, 0, softmax);
  const [samples, queries, heads, width] = dims;
  const mixed = reshape(batchedMatmul(weights, widen(values), { exact: true }), [samples, heads, queries, width]);
  return cast(transpose(mixed, [0, 2, 1, 3]), dtype);
}

/** The log-sum-exp of each row of an `attend`, as float32 [B, M, 1]. It is the second output of that one's step. */
export const logSumExpBeside = (attend: Value): Value =>
  new Value({ kind: 'logSumExp' }, [attend, ...attend.inputs], attend.inputs[0].dims.with(2, 1), 'float32');

export function decomposeLogSumExp({ inputs: [{ op, dims, dtype }, ...operands] }: Value): Value {
  const { top, total } = softmaxPartsOf(new Value(op, operands, dims, dtype));
  return add(top, log(total));
}

export const isPointwise = ({ op }: Value): boolean => ['elementwise', 'cast', 'reshape'].includes(op.kind);

const MAX_DEPTH = 16;

/** The values from `value` back to the first for which `isSource` is true, if each follows from the next in place. */
export function pointwisePath(value: Value, isSource: (value: Value) => boolean, depth = 0): Value[] | undefined {
  if (isSource(value)) return [value];
  if (depth === MAX_DEPTH || !isPointwise(value)) return undefined;
  for (const input of new Set(value.inputs)) {
    const path = input.numel === value.numel ? pointwisePath(input, isSource, depth + 1) : undefined;
    if (path) return [value, ...path];
  }
  return undefined;
}

/** For an `attend`, the values from its first input back to its `scores`. */
export const scoresPathOf = (attend: Value): Value[] =>
  pointwisePath(attend.inputs[0], ({ op }) => op.kind === 'scores') ?? [];

export interface AttendOperands {
  /** [B, M, D], [B, N, D] and [B, N, E]. */
  readonly queries: Value;
  readonly keys: Value;
  readonly values: Value;
  /** The `scores` primitive, [B, M, N], and the float32 scores that follow from it elementwise. */
  readonly products: Value;
  readonly scores: Value;
  /**
   * Int32 [B, M, 1]. A row sees no key outside these, whatever its score. They may lie beyond the keys, and a row whose
   * first is after its last is empty. A kernel need not read a key or a value that is hidden so.
   */
  readonly firstKey?: Value;
  readonly lastKey?: Value;
  /** Float32 [B, M, 1]: one more score, which takes its share of the softmax and has no value. */
  readonly sink?: Value;
}

export function operandsOfAttend(attend: Value): AttendOperands {
  const [scores, values, ...others] = attend.inputs;
  const products = scoresPathOf(attend).at(-1) as Value;
  const [queries, keys] = products.inputs;
  const extras = (attend.op as OpOf<'attend'>).extras.map((name, i) => [name, others[i]]);
  return { queries, keys, values, products, scores, ...Object.fromEntries(extras) };
}
