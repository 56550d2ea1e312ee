import type { DType } from '../dtype.js';
import { add, cast, cos, mul, neg } from '../primitives/elementwise.js';
import { full, iota } from '../primitives/sources.js';
import { concat, reshape } from '../primitives/views.js';
import { unfold } from '../primitives/windows.js';
import { axisOf, sizeOf } from '../shape.js';
import type { Value } from '../value.js';
import { type Complex, inverseFft, mapParts } from './fourier.js';
import { narrow, padAxis } from './layout.js';

/** Cuts the last axis to `length`, or extends it with zeros. */
export function withLength(x: Value, length: number): Value {
  const size = x.shape[axisOf('withLength', -1, x.rank)];
  return length <= size ? narrow(x, -1, 0, length) : padAxis(x, -1, 0, length - size);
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
  const outer = x.shape.slice(0, -1);
  const frames = unfold(reshape(x, [sizeOf(outer), x.shape[outer.length], 1]), [length], { strides: [step] });
  return reshape(frames, [...outer, frames.shape[1], length]);
}

/** Σₖ coefficients[k] · cos(2πkn / period), for n up to `length`: the windows of Hann, Hamming and Blackman. */
export function cosineWindow(coefficients: readonly number[], length: number, period: number, dtype: DType): Value {
  const angles = mul(cast(iota(length), 'float64'), (2 * Math.PI) / period);
  const terms = coefficients.map((weight, k) => mul(cos(mul(angles, k)), weight));
  return cast(
    terms.reduce((a, b) => add(a, b), full([length], 0, 'float64')),
    dtype,
  );
}
