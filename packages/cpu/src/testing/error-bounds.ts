// Matrices in float64, with a bound on each element's error under the rule in docs/settings.md. It knows nothing of the
// compiler, so it judges fused and unfused programs alike.

/** How a contraction rounds. */
export interface Format {
  /** The relative error of one rounding, and the absolute one near zero. */
  readonly unit: number;
  readonly tiny: number;
  readonly highest: number;
}

export const FORMATS = {
  fp32: { unit: 2 ** -22, tiny: 2 ** -126, highest: 3.4028235e38 },
  tf32: { unit: 2 ** -10, tiny: 2 ** -126, highest: 3.4e38 },
  bf16: { unit: 2 ** -8, tiny: 2 ** -126, highest: 3.38e38 },
  fp16: { unit: 2 ** -11, tiny: 2 ** -25, highest: 65000 },
} as const satisfies Record<string, Format>;

/** An error of NaN means that the rule promises nothing, as where a contraction's own operand overflows. */
export interface Bounded {
  readonly exact: number;
  readonly error: number;
}

export type Matrix = readonly (readonly Bounded[])[];

const UNKNOWN: Bounded = { exact: Number.NaN, error: Number.NaN };
/** Beyond this, the order of a float32 sum decides whether it overflows. */
const MAX_SUM = 1e25;

export const exactly = (exact: number): Bounded => ({ exact, error: 0 });

/** `x` after one more rounding, of relative size `unit` of `size`. */
export function rounded(x: Bounded, { unit, tiny, highest }: Format, size = Math.abs(x.exact)): Bounded {
  if (!Number.isFinite(x.exact)) return x;
  return Math.abs(x.exact) + x.error > highest ? UNKNOWN : { exact: x.exact, error: x.error + unit * size + tiny };
}

function dot(row: readonly Bounded[], column: readonly number[], format: Format): Bounded {
  const top = Math.max(...column.map(Math.abs));
  let [exact, error, size] = [0, 0, 0];
  for (const [k, element] of row.entries()) {
    const [x, w] = [rounded(element, format), column[k]];
    exact += x.exact * w;
    // A scale that is folded in rounds a weight to the digits of the largest in its channel.
    error += x.error * Math.abs(w) + (Math.abs(x.exact) + x.error) * 2 * (format.unit * top + format.tiny);
    size += Math.abs(x.exact * w);
  }
  return size < MAX_SUM && top <= format.highest ? rounded({ exact, error }, format, size) : UNKNOWN;
}

export const contracted = (x: Matrix, columns: readonly (readonly number[])[], format: Format): Matrix =>
  x.map((row) => columns.map((column) => dot(row, column, format)));

export type Arithmetic = 'add' | 'sub' | 'mul' | 'div';

/** A float32 op, whose terms and their sum may each be rounded to `terms`. The second operand of a `mul` or a `div` is exact. */
export function combined(name: Arithmetic, a: Bounded, b: Bounded, terms: Format): Bounded {
  const exact = { add: a.exact + b.exact, sub: a.exact - b.exact, mul: a.exact * b.exact, div: a.exact / b.exact }[
    name
  ];
  const isSum = name === 'add' || name === 'sub';
  if (Number.isNaN(exact + a.error + b.error)) return UNKNOWN;
  if (!Number.isFinite(exact)) return isSum || a.error < Math.abs(a.exact) ? exactly(exact) : UNKNOWN;
  if (!isSum) return rounded({ exact, error: a.error * Math.abs(b.exact) ** (name === 'mul' ? 1 : -1) }, FORMATS.fp32);
  const sum = rounded({ exact, error: a.error + b.error }, FORMATS.fp32);
  const sizes = Math.abs(a.exact) + Math.abs(b.exact) + Math.abs(exact);
  return { exact, error: sum.error + terms.unit * sizes + 3 * terms.tiny };
}

export function clamped({ exact, error }: Bounded, ceiling: number): Bounded {
  const isBeyond = exact + error < 0 || exact - error > ceiling;
  return { exact: Math.min(Math.max(exact, 0), ceiling), error: isBeyond ? 0 : error };
}

export const isPromised = ({ error }: Bounded): boolean => !Number.isNaN(error);

export const allows = ({ exact, error }: Bounded, actual: number): boolean =>
  actual === exact || Math.abs(actual - exact) <= error;
