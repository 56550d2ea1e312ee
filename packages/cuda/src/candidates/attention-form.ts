// An attention step in the one form that cuDNN takes: softmax(scale · Q · Kᵀ + bias) · V, perhaps causal.

import {
  add,
  behindReshapes,
  bytesPer,
  cast,
  type DType,
  iota,
  isFloat,
  isHalf,
  lessEqual,
  literal,
  mul,
  nameOf,
  operandsOfAttend,
  parameter,
  reshape,
  type Shape,
  sameShape,
  scoresPathOf,
  sub,
  transpose,
  traverse,
  type Value,
  where,
  withRank,
} from '@sinter/core';
import type { CudnnOperation, CudnnTensor } from '@sinter/native';
import { runsByAxis, stridesIn, type View, viewOf } from './strides.js';

/** Beside a score that is not masked, one this low has no weight at all. */
export const MASKED = -6e4;

/** Part of a buffer, with the axes [batch, heads, rows, columns]. */
export interface Strided extends CudnnTensor {
  readonly source: Value;
  readonly offset: number;
}

interface Scoring {
  readonly scale: number;
  readonly causal: NonNullable<CudnnOperation['causal']>;
  /** It is float32, and broadcasts to `shape`. What is masked is −∞. */
  readonly bias?: Value;
  /** The type that holds the bias without loss. */
  readonly biasType: DType;
  /** The scores as the masks see them: [batch, heads, queries, keys]. */
  readonly shape?: Shape;
}

export interface AttentionForm extends Scoring {
  /** The queries, the keys, the values and the result. */
  readonly tensors: readonly Strided[];
}

function numberOf(value: Value): number | undefined {
  const { op, inputs } = behindReshapes(value);
  if (op.kind === 'cast' && isFloat(value.dtype) && bytesPer(value.dtype) > bytesPer(inputs[0].dtype))
    return numberOf(inputs[0]);
  return op.kind === 'literal' ? Number(op.value) : undefined;
}

/** What `value` multiplies by a positive number, and that number. */
function scalingOf({ op, inputs }: Value): { operand: Value; factor: number } | undefined {
  if (op.kind !== 'elementwise' || (op.name !== 'mul' && op.name !== 'div')) return undefined;
  const side = op.name === 'mul' && numberOf(inputs[0]) !== undefined ? 0 : 1;
  const factor = (numberOf(inputs[side]) ?? Number.NaN) ** (op.name === 'mul' ? 1 : -1);
  return factor > 0 && factor < Infinity ? { operand: inputs[1 - side], factor } : undefined;
}

/** An operand's place in memory, behind casts that keep `dtype`'s range and behind scales, whose product it gives. */
function operandOf(value: Value, dtype: DType): { view: View; scale: number } {
  let scale = 1;
  const view = viewOf(value, (inner) => {
    if (inner.dtype !== dtype && inner.dtype !== 'float32') return undefined;
    if (inner.op.kind === 'cast') return inner.inputs[0];
    const scaling = scalingOf(inner);
    scale *= scaling?.factor ?? 1;
    return scaling?.operand;
  });
  return { view, scale };
}

/** A bound on the keys as it was before it was spread over the rows of the scores, whose axes are `shape`. */
function compact(bound: Value, shape: Shape): Value {
  const [rows, source] = [shape.with(3, 1), behindReshapes(bound)];
  const spreads = source.op.kind === 'broadcast' && source.rank <= 4 && sameShape(withRank(source.shape, 4), rows);
  return spreads ? source.inputs[0] : reshape(bound, rows);
}

/** The d for which `lastKey` is each query's position plus d, if there is one. */
function diagonalOf(lastKey: Value, queries: number): number | undefined {
  let diagonal = 0;
  const view = viewOf(lastKey, (value) => {
    if (value.op.kind === 'cast') return value.inputs[0];
    const term = nameOf(value.op) === 'add' ? numberOf(value.inputs[1]) : undefined;
    diagonal += term ?? 0;
    return term === undefined ? undefined : value.inputs[0];
  });
  const strides = view.source.op.kind === 'iota' ? stridesIn(view, [lastKey.size / queries, queries]) : undefined;
  return strides?.[0] === 0 && strides[1] === 1 ? diagonal + view.offset : undefined;
}

/** The axes of the scores, as far as a bound on their keys shows them. */
function shapeBeside(bound: Value, attend: Value, keys: number): Shape {
  const [samples, queries, heads] = attend.shape;
  const { op, shape } = behindReshapes(bound);
  const shows = op.kind === 'broadcast' && shape.length <= 4 && shape.at(-1) === 1;
  return (shows ? withRank(shape, 4) : [samples, heads, queries, 1]).with(3, keys);
}

/** Reads what is done to the scores, if it is no more than scaling, adding and masking. */
function scoringOf(attend: Value): Scoring | undefined {
  const path = scoresPathOf(attend).reverse();
  let [scale, bias, biasType] = [1, literal(0, 'float32'), attend.dtype];
  let shape: Shape | undefined;
  let terms = 0;
  for (const [i, value] of path.entries()) {
    const { op, inputs } = value;
    if (i === 0 || op.kind === 'reshape' || (op.kind === 'cast' && isFloat(value.dtype))) continue;
    const scaling = scalingOf(value);
    if (scaling) {
      scale *= scaling.factor;
      if (shape) [bias, biasType] = [mul(bias, scaling.factor), 'float32'];
      continue;
    }
    const side = inputs.indexOf(path[i - 1]);
    const others = inputs.toSpliced(side, 1);
    shape ??= withRank(value.shape, 4);
    if (op.kind !== 'elementwise' || value.rank > 4 || !sameShape(shape, withRank(value.shape, 4))) return undefined;
    if (traverse(others).includes(path[0])) return undefined;
    if (op.name === 'add' || (op.name === 'sub' && side === 0)) {
      const [term] = others;
      const stored = term.op.kind === 'cast' ? term.inputs[0] : term;
      if (stored.dtype !== attend.dtype || terms > 0) biasType = 'float32';
      bias = (op.name === 'add' ? add : sub)(bias, cast(term, 'float32'));
      terms++;
    } else if (op.name === 'where' && side > 0 && (numberOf(others[1]) ?? 0) <= MASKED) {
      bias = side === 1 ? where(others[0], bias, -Infinity) : where(others[0], -Infinity, bias);
      terms++;
    } else return undefined;
  }
  const { firstKey, lastKey, sink } = operandsOfAttend(attend);
  const bound = lastKey ?? firstKey;
  if (sink) return undefined;
  if (bound) shape ??= shapeBeside(bound, attend, path[0].shape[2]);
  const plain = { scale, causal: 'none', biasType, shape } as const;
  if (!shape) return plain;
  const [, , queries, keys] = shape;
  if (keys !== path[0].shape[2] || path[0].shape[1] % queries !== 0) return undefined;
  const diagonal = lastKey && !firstKey && terms === 0 ? diagonalOf(lastKey, queries) : undefined;
  if (diagonal === 0) return { ...plain, causal: 'topLeft' };
  if (diagonal === keys - queries && keys > queries) return { ...plain, causal: 'bottomRight' };
  if (firstKey) bias = where(lessEqual(compact(firstKey, shape), iota(keys)), bias, -Infinity);
  if (lastKey) bias = where(lessEqual(iota(keys), compact(lastKey, shape)), bias, -Infinity);
  return { ...plain, bias };
}

/** A view with the axes `shape`, if cuDNN can read it. Heads that repeat their neighbour are left out if `shared`. */
export function stridedOf(view: View, shape: Shape, shared: boolean): Strided | undefined {
  const axes = runsByAxis(view, shape);
  if (shared && axes?.[1].at(-1)?.stride === 0) axes[1].pop();
  if (!axes || axes.some(({ length }) => length > 1)) return undefined;
  const sizes = axes.map(([run]) => run?.size ?? 1);
  const extent = Math.max(...axes.flat().map(({ size, stride }) => size * stride));
  const strides = axes.map(([run]) => run?.stride ?? extent);
  // Rows are read 16 bytes at a time, and cuDNN does not check that they can be.
  const aligned = view.offset % 8 === 0 && strides.slice(0, 3).every((stride) => stride > 0 && stride % 8 === 0);
  const { source, offset } = view;
  const stored = source.op.kind === 'parameter' && source.size < 2 ** 31;
  return aligned && strides[3] === 1 && stored ? { source, offset, sizes, strides, dtype: source.dtype } : undefined;
}

/** The form of the step that ends in `attend`, if it has one whose operands cuDNN can read where they lie. */
export function attentionFormOf(attend: Value): AttentionForm | undefined {
  const { op, dtype } = attend;
  const scoring = op.kind === 'attend' && isHalf(dtype) ? scoringOf(attend) : undefined;
  if (!scoring) return undefined;
  const scores = scoresPathOf(attend).at(-1) as Value;
  const [q, k, v] = [...scores.inputs, attend.inputs[1]].map((operand) => operandOf(operand, dtype));
  if (v.scale !== 1 || [q, k, v].some(({ view }) => view.source.dtype !== dtype)) return undefined;
  const result = viewOf(transpose(parameter(attend), [0, 2, 1, 3]));

  // The step has one axis for the batch and the keys' heads, and one for the heads that share them and the queries.
  const [matrices, rows, keys] = scores.shape;
  const [headDim, width, queries] = [scores.inputs[0].shape[2], attend.shape[3], scoring.shape?.[2] ?? rows];
  for (let groups = matrices; groups >= 1; groups--) {
    if (matrices % groups !== 0) continue;
    const [batch, heads] = [matrices / groups, (groups * rows) / queries];
    const tensors = [
      stridedOf(q.view, [batch, heads, queries, headDim], false),
      stridedOf(k.view, [batch, groups, keys, headDim], true),
      stridedOf(v.view, [batch, groups, keys, width], true),
      stridedOf(result, [batch, heads, queries, width], false),
    ];
    if (!tensors.every((tensor) => tensor !== undefined)) continue;
    const form = {
      ...scoring,
      scale: scoring.scale * q.scale * k.scale,
      shape: [batch, heads, queries, keys],
      tensors,
    };
    if (!scoring.bias || !scoring.shape) return form;
    const sizes = withRank(scoring.bias.shape, 4);
    if (sameShape(scoring.shape, form.shape) || sizes[0] * sizes[1] === 1) return form;
    if (sizes[0] * sizes[1] === batch * heads)
      return { ...form, bias: reshape(scoring.bias, [batch, heads, ...sizes.slice(2)]) };
  }
  return undefined;
}
