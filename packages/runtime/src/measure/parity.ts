import type { Precision } from '@sinter/core';

/** The largest error that a whole model may have. */
export const TOLERANCES: Readonly<Record<Precision, number>> = { fp32: 1e-4, tf32: 5e-3, fp16: 1e-2, bf16: 5e-2 };

/** ‖result − reference‖ / ‖reference‖. It is NaN, which no tolerance admits, if either holds a NaN. */
export function relativeError(result: ArrayLike<number>, reference: ArrayLike<number>): number {
  if (result.length !== reference.length) {
    throw new Error(`the result has ${result.length} elements but the reference has ${reference.length}`);
  }
  let [difference, size] = [0, 0];
  for (let i = 0; i < reference.length; i++) {
    difference += (result[i] - reference[i]) ** 2;
    size += reference[i] ** 2;
  }
  return Math.sqrt(difference / size);
}
