const TWO_OVER_ROOT_PI = 2 / Math.sqrt(Math.PI);

/** The error function, to float64 accuracy, by a series whose terms all have one sign. */
export function erf(x: number): number {
  if (Math.abs(x) >= 6) return Math.sign(x);
  let total = x;
  for (let n = 1, term = x; Math.abs(term) > Math.abs(total) * 1e-17; n++) {
    term *= (2 * x * x) / (2 * n + 1);
    total += term;
  }
  return Math.max(-1, Math.min(1, TWO_OVER_ROOT_PI * Math.exp(-x * x) * total));
}
