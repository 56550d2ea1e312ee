import { bytesPer, type DType } from '../dtype.js';
import { invalid } from '../errors.js';
import { byteConv, type ConvOptions } from '../primitives/contractions.js';
import { add, cast, div, mul, round, sub, where, xor } from '../primitives/elementwise.js';
import { full, literal, numberIn } from '../primitives/sources.js';
import { pad, reshape, transpose } from '../primitives/views.js';
import { slidingOf, spatialOf, unfold } from '../primitives/windows.js';
import { equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { expandDims, squeeze } from './layout.js';
import { matmul } from './matmul.js';
import { sum } from './statistics.js';

/** Integers that stand for (data − zero) times some scale. `zero` broadcasts against `data`, and defaults to 0. */
export interface Quantized {
  readonly data: Value;
  readonly zero?: Value;
}

/** Rounds floats that are already in steps of the scale, ties to even, then adds `zero` and saturates. */
export function roundToSteps(steps: Value, zero: Value | undefined, dtype: DType): Value {
  const rounded = round(steps);
  return cast(zero ? add(rounded, cast(zero, rounded.dtype)) : rounded, dtype);
}

export const quantize = (x: Value, scale: Value, zero: Value | undefined, dtype: DType): Value =>
  roundToSteps(div(cast(x, 'float32'), cast(scale, 'float32')), zero, dtype);

/** (data − zero) · scale, in float32. */
export function dequantize({ data, zero }: Quantized, scale: Value): Value {
  // Float32 holds the difference of two narrow integers exactly.
  const wide = bytesPer(data.dtype) <= 2 ? 'float32' : 'int32';
  const steps = zero && numberIn(zero) !== 0 ? sub(cast(data, wide), cast(zero, wide)) : data;
  return mul(cast(steps, 'float32'), cast(scale, 'float32'));
}

/** The zero point of every element, if the compiler knows it. */
const zeroPointOf = ({ zero }: Quantized): number | undefined => (zero ? numberIn(zero) : 0);

/** The same differences in int8, which is what Tensor Cores take. */
function signed(op: string, { data, zero }: Quantized): Quantized {
  if ((data.dtype !== 'int8' && data.dtype !== 'uint8') || (zero && zero.dtype !== data.dtype)) {
    invalid(
      op,
      `it takes int8 or uint8 with a zero point of that type, not ${data.dtype} and ${zero?.dtype ?? 'none'}`,
    );
  }
  const lowered = (x: Value): Value => (x.dtype === 'int8' ? x : cast(xor(x, 128), 'int8'));
  const point = zeroPointOf({ data, zero });
  if (point === undefined) return { data: lowered(data), zero: lowered(zero as Value) };
  const moved = data.dtype === 'int8' ? point : point - 128;
  return { data: lowered(data), zero: moved === 0 ? undefined : literal(moved, 'int8') };
}

/**
 * (a − its zero) × (b − its zero) in int32, exactly, with `matmul`'s broadcasting. `a` may have a zero point for each
 * row, [..., M, 1], and `b` one for each column, [..., 1, N]. They are applied outside the product, which stays in
 * int8.
 */
export function integerMatmul(a: Quantized, b: Quantized): Value {
  if (a.data.rank === 1)
    return squeeze(integerMatmul({ ...a, data: expandDims(a.data, 0) }, b), [b.data.rank > 1 ? -2 : -1]);
  if (b.data.rank === 1) return squeeze(integerMatmul(a, { ...b, data: expandDims(b.data, 1) }), [-1]);
  if (!equalDims([a.zero?.dims.at(-1) ?? 1, b.zero?.dims.at(-2) ?? 1], [1, 1])) {
    invalid('integerMatmul', `a zero point varies along the inner axis (${show(a.data.dims)} × ${show(b.data.dims)})`);
  }
  const [left, right] = [signed('integerMatmul', a), signed('integerMatmul', b)];
  const [x, w] = [cast(left.data, 'int32'), cast(right.data, 'int32')];
  const [xZero, wZero] = [left.zero, right.zero].map((zero) => zero && cast(zero, 'int32'));
  let y = matmul(x, w);
  if (wZero) y = sub(y, mul(sum(x, [-1], true), wZero));
  if (!xZero) return y;
  const columnSums = sum(w, [-2], true);
  return sub(y, mul(xZero, wZero ? sub(columnSums, mul(wZero, x.dims[x.rank - 1])) : columnSums));
}

/** Whether `integerConv` is one primitive: its filters are symmetric, and they are not grouped, or are depthwise. */
export function hasByteKernel(x: Quantized, filter: Quantized, groups: number): boolean {
  const { shape, dtype } = filter.data;
  const isDepthwise = shape[0] === groups && shape.at(-1) === 1;
  const isSymmetric = zeroPointOf(filter) === (dtype === 'int8' ? 0 : 128);
  return isSymmetric && zeroPointOf(x) !== undefined && (groups === 1 || isDepthwise);
}

/**
 * `conv` of (x − its zero) by (filter − its zero) in int32, exactly. `x` has one zero point, and the filters one or one
 * each.
 */
export function integerConv(x: Quantized, filter: Quantized, options: ConvOptions = {}): Value {
  const { groups = 1 } = options;
  const [shape, filterShape] = [x.data.dims, filter.data.shape];
  const reject = (problem: string): never =>
    invalid('integerConv', `${problem} (input ${show(shape)}, filter ${show(filterShape)})`);
  const [filters, channels] = [filterShape[0], filterShape[filterShape.length - 1]];
  if (shape.length < 3 || shape.length !== filterShape.length)
    reject('the input and the filter need one rank, 3 or more');
  if (!Number.isInteger(filters / groups) || !dim.equal(channels * groups, shape[shape.length - 1])) {
    reject(`the channels do not split into ${groups} groups`);
  }
  if ((x.zero?.size ?? 1) !== 1 || ![1, filters].includes(filter.zero?.size ?? 1)) {
    reject('the input takes one zero point, and the filters one or one each');
  }
  const window = spatialOf(filterShape);
  const { strides, dilations, pads } = slidingOf('integerConv', window, options);

  // Padding stands for 0, so it holds the zero point.
  if (hasByteKernel(x, filter, groups)) {
    signed('integerConv', x);
    const [fill, weights] = [zeroPointOf(x) as number, signed('integerConv', filter).data];
    const sums = byteConv(x.data, weights, { ...options, fill });
    return fill === 0 ? sums : sub(sums, mul(sum(reshape(cast(weights, 'int32'), [filters, -1]), [1]), fill));
  }
  const zero = x.zero && reshape(x.zero, []);
  const around = [[0, 0], ...pads, [0, 0]] as const;
  const plain = pad(x.data, around);
  const padded = zero && plain !== x.data ? where(pad(full(shape, 1, 'bool'), around), plain, zero) : plain;
  const windows = unfold(padded, window, { strides, dilations });
  const places = windows.dims.slice(0, shape.length - 1);

  const [rows, taps, each] = [dim.product(places), dim.product(window), filters / groups];
  const byGroup = transpose(reshape(windows, [rows, taps, groups, channels]), [2, 0, 1, 3]);
  const weights = transpose(reshape(filter.data, [groups, each, taps * channels]), [0, 2, 1]);
  const y = integerMatmul(
    { data: reshape(byGroup, [groups, rows, taps * channels]), zero },
    { data: weights, zero: filter.zero && reshape(filter.zero, filter.zero.size === 1 ? [] : [groups, 1, each]) },
  );
  return reshape(transpose(y, [1, 0, 2]), [...places, filters]);
}
