// Some fusions are right only for constants of ordinary size, and the compiler never sees a weight's elements. So a pass
// fuses, and states what it has assumed. The runtime tests that on the weights, and compiles again without what fails.

import type { DType } from '../dtype.js';
import { abs, and, equal, less, lessEqual, mul, or, widen } from '../primitives/elementwise.js';
import { reduce } from '../primitives/reductions.js';
import type { Value } from '../value.js';

/** The keys of the assumptions that must not be made. */
export type Refusals = Pick<ReadonlySet<string>, 'has'>;

/** The assumptions of one compilation. */
export class Assumptions {
  /** Each is a bool value that depends only on weights, and must be true throughout. */
  readonly conditions = new Map<string, Value>();

  constructor(private readonly refused: Refusals = new Set()) {}

  allows(key: string): boolean {
    return !this.refused.has(key);
  }

  /** It replaces an earlier condition of that key. */
  assume(key: string, condition: Value): void {
    this.conditions.set(key, condition);
  }
}

/** A larger bias acts as a mask or an offset: in 16 bits, it would round away the sum that it is added to. */
export const MAX_HALF_BIAS = 64;

interface Limits {
  readonly highest: number;
  readonly lowestNormal: number;
  /** A number under this has no digits to lose. */
  readonly negligible: number;
}

const FLOAT16: Limits = { highest: 65504, lowestNormal: 2 ** -14, negligible: 2 ** -24 };
/** Sums are carried in this range too, so a weight must leave room for what it multiplies. */
const FLOAT32: Limits = { highest: 2 ** 40, lowestNormal: 2 ** -126, negligible: 2 ** -126 };

const limitsOf = (dtype: DType): Limits => (dtype === 'float16' ? FLOAT16 : FLOAT32);

/** Whether a contraction of `dtype` can add `bias` to its sums. */
export const biasFits = (bias: Value, dtype: DType): Value =>
  lessEqual(abs(widen(bias)), dtype === 'float32' ? FLOAT32.highest : MAX_HALF_BIAS);

/** Whether a vector keeps its digits in float16, as an epsilon does not. */
export function survivesFloat16(vector: Value): Value {
  const isAtLeast = (sizes: Value, limit: number): Value => or(equal(sizes, 0), lessEqual(limit, sizes));
  const sizes = abs(vector);
  return and(isAtLeast(sizes, FLOAT16.negligible), isAtLeast(reduce('max', sizes, [0]), FLOAT16.lowestNormal));
}

/** Whether each channel's weights, whose largest size is `top`, stay in the range of `dtype` when they are scaled. */
export function scaleFits(top: Value, scale: Value, dtype: DType): Value {
  const { highest, lowestNormal, negligible } = limitsOf(dtype);
  const scaled = mul(top, abs(scale));
  const losesNothing = or(or(equal(scale, 0), lessEqual(1, abs(scale))), less(top, negligible));
  return and(lessEqual(scaled, highest), or(lessEqual(lowestNormal, scaled), losesNothing));
}
