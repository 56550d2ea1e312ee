import { add, div, maximum, mul, rsqrt, sub } from '../primitives/elementwise.js';
import { reshape, slice } from '../primitives/views.js';
import { axesUpTo, type Shape, withRank } from '../shape.js';
import type { Value } from '../value.js';
import { square } from './arithmetic.js';
import { batchNorm } from './normalization.js';
import { mean, sum, variance } from './statistics.js';

/** A normalisation by the input's own statistics. The scale and the offset broadcast against the input. */
export interface Normalization {
  /** The axes that the statistics are taken over. None is negative. */
  readonly axes: readonly number[];
  readonly epsilon: number;
  readonly scale?: Value;
  readonly offset?: Value;
}

/** Both keep the reduced axes, with size 1. The variance is the biased one. */
export interface Moments {
  readonly mean: Value;
  readonly variance: Value;
}

export interface NormalizationGradients {
  readonly x: Value;
  readonly scale?: Value;
  readonly offset?: Value;
}

/** Sums a gradient over the axes along which a tensor of `shape` was broadcast. */
export function sumToShape(gradient: Value, shape: Shape): Value {
  const padded = withRank(shape, gradient.rank);
  const axes = axesUpTo(gradient.rank).filter((axis) => padded[axis] === 1);
  return reshape(sum(gradient, axes, true), shape);
}

/**
 * Moments from one pass over `x`. Both sums are taken about the first element, which lies near the mean, so that a
 * large mean does not cancel the variance.
 */
export function momentsInOnePass(x: Value, axes: readonly number[]): Moments {
  const kept = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  const first = slice(x, new Array<number>(x.rank).fill(0), kept);
  const shifted = sub(x, first);
  const drift = mean(shifted, axes, true);
  return { mean: add(first, drift), variance: maximum(sub(mean(square(shifted), axes, true), square(drift)), 0) };
}

/** Batch normalisation as it runs in training, with the batch's moments. */
export function batchNormTraining(x: Value, norm: Normalization): Moments & { readonly y: Value } {
  const moments = momentsInOnePass(x, norm.axes);
  return { y: batchNorm(x, { ...norm, ...moments }), ...moments };
}

/** One reduction pass and one elementwise pass. The scale and the offset must not vary along the reduced axes. */
export function batchNormTrainingGradients(dy: Value, x: Value, norm: Normalization): NormalizationGradients {
  const { axes, epsilon, scale, offset } = norm;
  const moments = momentsInOnePass(x, axes);
  const count = x.size / moments.mean.size;
  const spread = rsqrt(add(moments.variance, epsilon));
  const centred = sub(x, moments.mean);
  const dOffset = sum(dy, axes, true);
  const dScale = mul(sum(mul(dy, centred), axes, true), spread);
  const throughMoments = add(mul(centred, div(mul(dScale, spread), count)), div(dOffset, count));
  return {
    x: mul(sub(dy, throughMoments), scale ? mul(spread, scale) : spread),
    scale: scale && sumToShape(dScale, scale.shape),
    offset: offset && sumToShape(dOffset, offset.shape),
  };
}

/** Moves a running statistic towards `value` by the fraction `rate`. */
export const movingAverage = (average: Value, value: Value, rate: Value | number): Value =>
  sub(average, mul(sub(average, reshape(value, average.shape)), rate));

// One feature often dwarfs the rest of its row, so no element is a safe shift and the variance takes a second pass.
const rowMoments = (x: Value, axes: readonly number[]): Moments => ({
  mean: mean(x, axes, true),
  variance: variance(x, axes, true),
});

/** Layer normalisation: the scale and the offset may vary along the reduced axes. */
export const layerNormOver = (x: Value, norm: Normalization): Value =>
  batchNorm(x, { ...norm, ...rowMoments(x, norm.axes) });

export function layerNormGradients(dy: Value, x: Value, norm: Normalization): NormalizationGradients {
  const { axes, epsilon, scale, offset } = norm;
  const moments = rowMoments(x, axes);
  const spread = rsqrt(add(moments.variance, epsilon));
  const normal = mul(sub(x, moments.mean), spread);
  const dNormal = scale ? mul(dy, scale) : dy;
  const throughMoments = add(mul(normal, mean(mul(dNormal, normal), axes, true)), mean(dNormal, axes, true));
  return {
    x: mul(sub(dNormal, throughMoments), spread),
    scale: scale && sumToShape(mul(dy, normal), scale.shape),
    offset: offset && sumToShape(dy, offset.shape),
  };
}
