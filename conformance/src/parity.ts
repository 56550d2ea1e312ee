export { relativeError, TOLERANCES } from '@sinter/runtime/measure';

/** The classes in order, likeliest first. */
export function ranked(logits: Float32Array): { index: number; probability: number }[] {
  const top = Math.max(...logits);
  const powers = Array.from(logits, (logit) => Math.exp(logit - top));
  const total = powers.reduce((sum, power) => sum + power, 0);
  return powers
    .map((power, index) => ({ index, probability: power / total }))
    .sort((a, b) => b.probability - a.probability);
}
