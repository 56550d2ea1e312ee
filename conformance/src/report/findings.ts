// What the terminal and the page both say of the outcomes.

import type { Outcome } from '../outcome.js';
import { figure, mebibytes, ratio, scientific } from './format.js';

export const geometricMean = (ratios: readonly number[]): number =>
  Math.exp(ratios.reduce((sum, each) => sum + Math.log(each), 0) / ratios.length);

/** These cases do without something, so what it gains is their twin's speed over theirs. */
export const isGain = (section: Outcome['section']): boolean => section === 'cudnn' || section === 'gains';

export function verdictOf({ goal, against, section }: Outcome): string {
  if (against?.missing !== undefined) return `not measured: ${against.missing}`;
  if (!goal) return isGain(section) && against?.ratio ? `a gain of ${ratio(1 / against.ratio)}` : '';
  return goal.met === undefined ? 'not measured' : goal.met ? 'met' : 'MISSED';
}

/** The geometric mean and the lowest of the headline cases' ratios. A case that failed or has no ratio is named. */
export function headlineOf(outcomes: readonly Outcome[]): string | undefined {
  const cases = outcomes.filter(({ section }) => section === 'headline');
  const counted = cases.flatMap(({ name, status, against }) =>
    status === 'passed' && against?.ratio !== undefined ? { ...against, label: name, ratio: against.ratio } : [],
  );
  if (counted.length === 0) return undefined;
  const [lowest] = counted.toSorted((a, b) => a.ratio - b.ratio);
  const mean = ratio(geometricMean(counted.map((each) => each.ratio)));
  const left = cases.filter(({ name }) => !counted.some(({ label }) => label === name)).map(({ name }) => name);
  return (
    `Over ${counted.length} case${counted.length > 1 ? 's' : ''}, Sinter runs at ${mean} the speed of ${lowest.name} ` +
    `(geometric mean). The lowest is ${ratio(lowest.ratio)}, on ${lowest.label}.` +
    (left.length > 0 ? ` Left out, as failed or not timed: ${left.join(', ')}.` : '')
  );
}

/** A phrase for each thing that a case measured besides its time and its chief comparison. */
export function detailsIn({ time, against, peers = [], rate, peakBytes, parts = {} }: Outcome): string[] {
  if (!time) return [];
  const others = peers.flatMap(({ name, time: its, missing, error }) => {
    if (name === against?.name) return [];
    const parity = error === undefined ? '' : `, error ${scientific(error)}`;
    return its
      ? `${name} ${figure(its.median)} ms (${ratio(its.median / time.median)}${parity})`
      : `${name}: ${missing}`;
  });
  const memory = peers.flatMap(({ name, peakBytes: its }) =>
    its && peakBytes ? `, ${peakBytes > its ? 'OVER' : 'within'} ${name}'s ${mebibytes(its)}` : [],
  );
  const share = rate?.peak ? `, ${((100 * rate.reached) / rate.peak).toFixed(0)}% of the peak` : '';
  return [
    ...others,
    ...(rate ? [`${figure(rate.reached)} ${rate.unit}${share}`] : []),
    ...(peakBytes ? [`peak memory ${mebibytes(peakBytes)}${memory.join('')}`] : []),
    ...Object.entries(parts).map(([part, error]) => `${part} ${scientific(error)}`),
  ];
}
