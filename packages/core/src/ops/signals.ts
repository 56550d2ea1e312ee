import type { DType } from '../dtype.js';
import { add, cast, cos, div, mul, neg } from '../primitives/elementwise.js';
import { full, iota, scalarOf } from '../primitives/sources.js';
import { concat, pad, reshape } from '../primitives/views.js';
import { unfold } from '../primitives/windows.js';
import { axisOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { type Complex, inverseFft, mapParts } from './fourier.js';
import { narrow } from './layout.js';
import { padOrCut } from './padding.js';

/** Cuts the last axis to `length`, or extends it with zeros. */
export function withLength(x: Value, length: number): Value {
  const axis = axisOf('withLength', -1, x.rank);
  return padOrCut(
    x,
    x.dims.map((size, i) => [0, i === axis ? dim.sub(length, size) : 0]),
    pad,
  );
}

/** How many frequencies decide the transform of a real signal. The rest mirror them. */
export const oneSidedLength = (length: number): number => Math.floor(length / 2) + 1;

/** The real signal of `length` samples whose transform begins with the last axis of `spectrum`. */
export function inverseRealFft(spectrum: Complex, length: number): Value {
  const { real, imag } = mapParts(spectrum, (part) => withLength(part, oneSidedLength(length)));
  const count = length - oneSidedLength(length);
  const mirrored = (part: Value): Value => narrow(part, -1, count, count, -1);
  return inverseFft({ real: concat([real, mirrored(real)], -1), imag: concat([imag, neg(mirrored(imag))], -1) }).real;
}

/** Every whole stretch of `length` samples of the last axis, `step` apart: [..., frames, length]. */
export function framesOf(x: Value, length: number, step: number): Value {
  const outer = x.dims.slice(0, -1);
  const frames = unfold(reshape(x, [dim.product(outer), x.dims[outer.length], 1]), [length], { strides: [step] });
  return reshape(frames, [...outer, frames.dims[1], length]);
}

/** Σₖ coefficients[k] · cos(2πkn / period), for n up to `length`: the windows of Hann, Hamming and Blackman. */
export function cosineWindow(coefficients: readonly number[], length: Dim, period: Dim, dtype: DType): Value {
  const angles = mul(
    cast(iota(length), 'float64'),
    typeof period === 'number' ? (2 * Math.PI) / period : div(2 * Math.PI, scalarOf(period, 'float64')),
  );
  const terms = coefficients.map((weight, k) => mul(cos(mul(angles, k)), weight));
  return cast(
    terms.reduce((a, b) => add(a, b), full([length], 0, 'float64')),
    dtype,
  );
}
