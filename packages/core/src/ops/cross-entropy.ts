import { and, div, lessEqual, log, mul, neg, sub, where } from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import { clamp } from './arithmetic.js';
import { expandDims } from './layout.js';
import { sum } from './statistics.js';

/** Keeps probabilities `epsilon` away from 0 and 1. */
export const clampProbabilities = (p: Value, epsilon: number): Value => clamp(p, epsilon, 1 - epsilon);

export const clampProbabilitiesGradient = (dy: Value, p: Value, epsilon: number): Value =>
  where(and(lessEqual(epsilon, p), lessEqual(p, 1 - epsilon)), dy, 0);

/** −Σ target · log p along the last axis, where `p` is first scaled to sum to 1, and clamped. */
export function crossEntropyOfProbabilities(target: Value, p: Value, epsilon: number): Value {
  const shares = div(p, sum(p, [-1], true));
  return neg(sum(mul(target, log(clampProbabilities(shares, epsilon))), [-1]));
}

export function crossEntropyOfProbabilitiesGradients(
  dy: Value,
  target: Value,
  p: Value,
  epsilon: number,
): { readonly target: Value; readonly p: Value } {
  const total = sum(p, [-1], true);
  const shares = div(p, total);
  const clamped = clampProbabilities(shares, epsilon);
  const dTerms = neg(expandDims(dy, -1));
  const dShares = clampProbabilitiesGradient(div(mul(dTerms, target), clamped), shares, epsilon);
  return { target: mul(dTerms, log(clamped)), p: div(sub(dShares, sum(mul(dShares, shares), [-1], true)), total) };
}
