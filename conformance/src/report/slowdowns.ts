import type { Outcome } from '../outcome.js';
import { ratio } from './format.js';

/**
 * What has become slower. Machines differ from day to day, so a case is judged by its ratio to something that was timed
 * in the same run. A ratio that can no longer be taken counts too, as does having nothing to compare.
 */
export function slowdownsSince(baseline: readonly Outcome[], outcomes: readonly Outcome[]): string[] {
  const pairs = outcomes.flatMap(({ name, against: now }) => {
    const { status, against: then } = baseline.find((earlier) => earlier.name === name) ?? {};
    return status === 'passed' && then?.ratio && then.noise !== undefined ? { name, now, then } : [];
  });
  if (pairs.length === 0) return ['SLOWER? No case of this run has a ratio in the baseline, so nothing was compared'];
  return pairs.flatMap(({ name, now, then: { name: other, ratio: earlier = 0, noise = 0 } }) => {
    if (!now?.ratio || now.name !== other) return `SLOWER? ${name} was not timed against ${other}`;
    const least = earlier / (1 + noise + (now.noise ?? 0));
    if (now.ratio >= least) return [];
    const change = `${ratio(earlier)} to ${ratio(now.ratio)} the speed of ${other}`;
    return `SLOWER: ${name} fell from ${change}, and noise would explain ${ratio(least)}`;
  });
}
