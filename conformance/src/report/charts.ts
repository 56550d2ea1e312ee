// Which ratios each chart shows.

import type { Outcome } from '../outcome.js';
import { type Bar, chartOf } from './chart.js';
import { geometricMean, isGain } from './findings.js';
import { ratio } from './format.js';
import type { Report } from './json.js';
import type { Markup } from './markup.js';

/** Only a right result has a speed worth showing. */
function barOf({ status, time }: Outcome, series: string, milliseconds: number | undefined): Bar[] {
  if (status !== 'passed' || !time || milliseconds === undefined) return [];
  const [low, high] = time.quartiles ?? [time.median, time.median];
  return [{ series, ratio: milliseconds / time.median, range: [milliseconds / high, milliseconds / low] }];
}

export const labelOf = ({ name }: Outcome): string => name.replace(/-(tensor|onnxruntime|tfjs)(?=-\w+$)/, '');

/** Each case against the one thing that it is chiefly compared with. */
export function sectionChart(title: string, outcomes: readonly Outcome[], subtitle?: string): Markup | undefined {
  const rows = outcomes.map((outcome) => {
    const bars = barOf(outcome, '', outcome.against?.milliseconds);
    const gains = bars.map((bar) => ({ series: '', ratio: 1 / bar.ratio }));
    return isGain(outcome.section)
      ? { label: labelOf(outcome).replace(/^no-(\w+)-(layer-)?/, '$1 on '), bars: gains }
      : { label: labelOf(outcome), bars };
  });
  return chartOf({ title, subtitle, rows });
}

/** Each case against its host's default path and every peer that was timed. */
export function frontendChart(title: string, outcomes: readonly Outcome[]): Markup | undefined {
  const rows = outcomes.map((outcome) => {
    const { host, peers = [] } = outcome;
    const others = peers.flatMap(({ name, time }) => barOf(outcome, name, time?.median));
    return {
      label: labelOf(outcome),
      bars: [...(host ? barOf(outcome, host.path, host.milliseconds) : []), ...others],
    };
  });
  return chartOf({ title, rows });
}

export function headlineChart({ machine, cases }: Pick<Report, 'machine' | 'cases'>): Markup | undefined {
  const outcomes = cases.filter(({ section }) => section === 'headline');
  const ratios = outcomes.flatMap(({ status, against }) => (status === 'passed' && against?.ratio) || []);
  const share = ratios.length < outcomes.length ? `${ratios.length} of ${outcomes.length}` : ratios.length;
  const mean = `Geometric mean ${ratio(geometricMean(ratios))} over ${share} cases`;
  const subtitle = `${mean}. ${machine.device.split(' (')[0]}; ${machine.peer ?? 'PyTorch'}.`;
  return sectionChart("Sinter's speed over torch.compile replayed as a CUDA graph", outcomes, subtitle);
}
