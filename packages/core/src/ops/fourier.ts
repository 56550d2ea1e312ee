import { invalid } from '../errors.js';
import { add, cast, cos, div, minimum, mul, neg, rem, sin, sub } from '../primitives/elementwise.js';
import { iota } from '../primitives/sources.js';
import { reshape, transpose } from '../primitives/views.js';
import { axisOf, equalDims, show } from '../shape.js';
import type { Value } from '../value.js';
import { narrow, padAxis } from './layout.js';
import { matmul } from './matmul.js';

/** Complex numbers, as two float tensors of one shape. */
export interface Complex {
  readonly real: Value;
  readonly imag: Value;
}

/** Transforms up to this length are one product with their matrix. */
const LONGEST_DIRECT = 128;

export const mapParts = ({ real, imag }: Complex, change: (part: Value) => Value): Complex => ({
  real: change(real),
  imag: change(imag),
});

/** The complex product under any real one. */
export const complexProduct = (a: Complex, b: Complex, times: (a: Value, b: Value) => Value = mul): Complex => ({
  real: sub(times(a.real, b.real), times(a.imag, b.imag)),
  imag: add(times(a.real, b.imag), times(a.imag, b.real)),
});

const conjugate = ({ real, imag }: Complex): Complex => ({ real, imag: neg(imag) });
const counting = (length: number): Value => cast(iota(length), 'int64');

/** e^(−2πi · steps / period). Whole turns are removed in integers, so that long transforms lose no accuracy. */
function phases(steps: Value, period: number, like: Complex): Complex {
  const angles = mul(cast(rem(steps, period), 'float64'), (-2 * Math.PI) / period);
  return mapParts({ real: cos(angles), imag: sin(angles) }, (part) => cast(part, like.real.dtype));
}

const timesTable = (rows: number, columns: number): Value => mul(reshape(counting(rows), [rows, 1]), counting(columns));

function direct(x: Complex, length: number): Complex {
  return complexProduct(x, phases(timesTable(length, length), length, x), (a, b) => matmul(a, b, { exact: true }));
}

/** Cooley and Tukey: transforms of the columns of a [radix, rest] matrix, a twist, then transforms of its rows. */
function inTwoFactors(x: Complex, radix: number, rest: number): Complex {
  const flip = (y: Complex, rows: number, columns: number, shape: number[]): Complex =>
    mapParts(y, (part) => reshape(transpose(reshape(part, [-1, rows, columns]), [0, 2, 1]), shape));
  const columns = direct(flip(x, radix, rest, [-1, rest, radix]), radix);
  const twisted = complexProduct(columns, phases(timesTable(rest, radix), radix * rest, x));
  return flip(transformRows(flip(twisted, rest, radix, [-1, rest])), radix, rest, [-1, radix * rest]);
}

/** Bluestein: a length with no small factor becomes a convolution, whose length is a power of two. */
function byChirp(x: Complex, length: number): Complex {
  const padded = 2 ** Math.ceil(Math.log2(2 * length - 1));
  const chirp = (at: Value): Complex => phases(mul(at, at), 2 * length, x);
  const distances = reshape(minimum(counting(padded), sub(padded, counting(padded))), [1, padded]);
  const signal = mapParts(complexProduct(x, chirp(counting(length))), (part) => padAxis(part, 1, 0, padded - length));
  const spectrum = complexProduct(transformRows(signal), transformRows(conjugate(chirp(distances))));
  const convolved = mapParts(inverseFft(spectrum), (part) => narrow(part, 1, 0, length));
  return complexProduct(convolved, chirp(counting(length)));
}

function transformRows(x: Complex): Complex {
  const length = x.real.shape[1];
  if (length <= LONGEST_DIRECT) return direct(x, length);
  // Factors of equal size need the fewest multiplications.
  const stages = Math.ceil(Math.log(length) / Math.log(LONGEST_DIRECT));
  const ideal = length ** (1 / stages);
  const factors = Array.from({ length: LONGEST_DIRECT - 1 }, (_, i) => i + 2).filter((factor) => length % factor === 0);
  const radix = factors.find((factor) => factor >= ideal) ?? factors.at(-1);
  return radix ? inTwoFactors(x, radix, length / radix) : byChirp(x, length);
}

/** The discrete Fourier transform of the last axis, of any length, in O(n log n). */
export function fft(x: Complex): Complex {
  const { dims, shape } = x.real;
  if (!equalDims(dims, x.imag.dims)) invalid('fft', `the parts ${show(dims)} and ${show(x.imag.dims)} differ`);
  const length = shape[axisOf('fft', -1, dims.length)];
  if (x.real.isEmpty) return x;
  const rows = transformRows(mapParts(x, (part) => reshape(part, [-1, length])));
  return mapParts(rows, (part) => reshape(part, dims));
}

export const inverseFft = (x: Complex): Complex =>
  mapParts(conjugate(fft(conjugate(x))), (part) => div(part, x.real.shape[x.real.rank - 1]));
