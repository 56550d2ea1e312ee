import type { Step } from '../frontends/frontend.js';
import type { Outcome } from '../outcome.js';
import { figuresOf, figureTableOf, figureTallyOf } from './figures.js';
import { detailsIn, headlineOf, verdictOf } from './findings.js';
import { figure, lineOf, ratio, scientific, spreadOf, tableOf } from './format.js';

const HEADINGS = ['case', 'error', 'tolerance', 'Sinter ms', 'host ms', 'speed-up', 'fallbacks', 'result'];

const orDash = (x: number | undefined, print: (x: number) => string): string => (x === undefined ? '-' : print(x));

/** The steps of each kind together, the costliest first, and then every step in order. */
export function profileOf(steps: readonly Step[]): string {
  const timeOf = (some: readonly Step[]): number => some.reduce((sum, { milliseconds = 0 }) => sum + milliseconds, 0);
  const cell = (some: readonly Step[]): string => (some[0]?.milliseconds === undefined ? '-' : timeOf(some).toFixed(4));
  const kindOf = ({ engine, ops }: Step): string => `${engine}: ${ops}`;
  const kinds = [...new Set(steps.map(kindOf))].map((kind) => steps.filter((step) => kindOf(step) === kind));
  const totals = kinds
    .sort((a, b) => timeOf(b) - timeOf(a))
    .map((some) => [cell(some), String(some.length), kindOf(some[0])]);
  const rows = steps.map((step) => [cell([step]), step.engine, `${step.ops}  ${step.shapes}  ${step.detail}`]);
  return [
    tableOf([['ms', 'steps', 'kind'], [cell(steps), String(steps.length), 'all'], ...totals], 'rrl'),
    `${tableOf([['ms', 'engine', 'ops, shapes and detail'], ...rows], 'rll')}\n`,
  ].join('\n\n');
}

/** Prints the main table a line at a time, so that a run that is cut short has said what it found. */
export function outcomePrinter(names: readonly string[], showsFigures: boolean): (outcome: Outcome) => void {
  const widths = [-Math.max(...names.map(({ length }) => length)), 7, 9, 9, 9, 9, 9, -1];
  let needsHeadings = true;
  return (outcome) => {
    const { name, error, tolerance, time, host, speedUp, fallbacks, status, reason } = outcome;
    if (needsHeadings) console.log(`\n${lineOf(HEADINGS, widths)}`);
    const times = [orDash(time?.median, figure), orDash(host?.milliseconds, figure), orDash(speedUp, ratio)];
    const result = (status === 'failed' ? 'FAILED' : status) + (reason ? `: ${reason}` : '');
    const parity = [orDash(error, scientific), scientific(tolerance)];
    console.log(lineOf([name, ...parity, ...times, orDash(fallbacks, String), result], widths));
    if (showsFigures && figuresOf(outcome).length > 0) console.log(`${figureTableOf(outcome)}\n`);
    needsHeadings = false;
  };
}

function goalsOf(outcomes: readonly Outcome[]): string | undefined {
  const rows = outcomes.flatMap((outcome) => {
    const { name, time, against, goal } = outcome;
    if (!time || !against) return [];
    const other = [against.name, orDash(against.milliseconds, figure), orDash(against.ratio, ratio)];
    return [[name, figure(time.median), spreadOf(time), ...other, orDash(goal?.ratio, ratio), verdictOf(outcome)]];
  });
  const headings = ['case', 'Sinter ms', 'range', 'against', 'its ms', 'ratio', 'goal', ''];
  return rows.length > 0 ? tableOf([headings, ...rows], 'lrrlrrrl') : undefined;
}

/** What a case measured besides its time and its chief comparison. */
function detailsOf(outcomes: readonly Outcome[]): string | undefined {
  const rows = outcomes.flatMap((outcome) => {
    const details = detailsIn(outcome);
    return details.length > 0 ? [[outcome.name, details.join('; ')]] : [];
  });
  return rows.length > 0 ? tableOf(rows, 'll') : undefined;
}

function stallsOf(outcomes: readonly Outcome[]): string | undefined {
  const rows = outcomes.flatMap(({ name, stall, host }) =>
    stall === undefined ? [] : [[name, figure(stall), orDash(host?.stall, figure)]],
  );
  return rows.length > 0 ? tableOf([['longest event-loop stall', 'Sinter ms', 'host ms'], ...rows], 'lrr') : undefined;
}

const METHOD = [
  "The error is against the host's CPU path, or for a benchmark against PyTorch in float32.",
  "Times are medians. The host is tfjs's cpu backend for tfjs, and the CPU provider for the other frontends.",
];

export const notesOf = (outcomes: readonly Outcome[]): string[] => [
  ...new Set([...METHOD, ...outcomes.flatMap(({ notes = [] }) => notes)]),
];

/** What follows the main table. */
export function summaryOf(outcomes: readonly Outcome[]): string {
  const stacks = new Set(outcomes.flatMap(({ stack }) => stack ?? []));
  const tables = [goalsOf(outcomes), detailsOf(outcomes), stallsOf(outcomes), figureTallyOf(outcomes)];
  return [...tables, notesOf(outcomes).join('\n'), ...stacks, headlineOf(outcomes)].filter(Boolean).join('\n\n');
}

export const tallyOf = (outcomes: readonly Outcome[]): string =>
  ['passed', 'failed', 'skipped']
    .map((wanted) => `${outcomes.filter(({ status }) => status === wanted).length} ${wanted}`)
    .join(', ');
