// Fills a Markdown page's tables from reports. A table stands between `<!-- cases: PATTERN -->` and `<!-- end -->`.

import { UserError } from '../command.js';
import type { Figure } from '../figure.js';
import type { Outcome } from '../outcome.js';
import { figure, scientific } from './format.js';
import type { Merged } from './merge.js';

const REGION = /(<!-- cases: (\S+) -->\n).*?(<!-- end -->)/gs;

/** The first column is aligned to the left, and the others to the right. */
function markdownTable(given: readonly (readonly string[])[]): string {
  const rows = given.map((row) => row.map((cell) => cell.replaceAll('|', '\\|')));
  const widths = rows[0].map((_, i) => Math.max(3, ...rows.map((row) => row[i].length)));
  const rule = widths.map((width, i) => (i === 0 ? '-'.repeat(width) : `${'-'.repeat(width - 1)}:`));
  const padded = (cell: string, i: number): string => (i === 0 ? cell.padEnd(widths[i]) : cell.padStart(widths[i]));
  return [rows[0], rule, ...rows.slice(1)].map((row) => `| ${row.map(padded).join(' | ')} |`).join('\n');
}

const SUFFIXES: Readonly<Record<Figure['unit'], string>> = { x: '×', ms: ' ms', '%': '%', MiB: ' MiB', programs: '' };

function cellOf({ value, unit, goal, met }: Pick<Figure, 'value' | 'unit' | 'goal' | 'met'>): string {
  if (value === undefined) return '';
  const text = (unit === 'programs' ? value : figure(value)) + SUFFIXES[unit];
  return met === false && goal ? `**${text}** (goal ${Number(figure(goal.value))})` : text;
}

const errorOf = ({ error }: Outcome): string => (error === undefined ? '' : scientific(error));

const figuresOf = ({ traffic, language }: Outcome): readonly Figure[] => (traffic ?? language)?.figures ?? [];

/** A column for each case, and a row for each figure that any of them has. */
function figureRows(cases: readonly Outcome[]): string[][] {
  const names = new Set(cases.flatMap(figuresOf).flatMap(({ name, value }) => (value === undefined ? [] : name)));
  const cellIn = (outcome: Outcome, wanted: string): string => {
    const found = figuresOf(outcome).find(({ name }) => name === wanted);
    return found ? cellOf(found) : '';
  };
  return [
    ['', ...cases.map(({ name }) => name.replace(/^\w+-|-(onnxruntime|tfjs|tensor)-\w+$/g, ''))],
    ['median time', ...cases.map(({ time }) => cellOf({ value: time?.median, unit: 'ms' }))],
    ...[...names].map((name) => [name, ...cases.map((outcome) => cellIn(outcome, name))]),
    ['error', ...cases.map(errorOf)],
  ];
}

/** A row for each case. The columns of the other side are left out if it was never timed. */
function timeRows(cases: readonly Outcome[]): string[][] {
  const rows = cases.map((outcome) => {
    const { name, time, against, goal, peakBytes } = outcome;
    const bound = goal && ({ relation: 'at least', value: goal.ratio } as const);
    return [
      name,
      cellOf({ value: time?.median, unit: 'ms' }),
      against?.ratio === undefined ? '' : against.name,
      cellOf({ value: against?.milliseconds, unit: 'ms' }),
      cellOf({ value: against?.ratio, unit: 'x', goal: bound, met: goal?.met }),
      cellOf({ value: peakBytes && peakBytes / 2 ** 20, unit: 'MiB' }),
      errorOf(outcome),
    ];
  });
  const isUsed = (_: string, i: number): boolean => rows.some((row) => row[i]);
  return [['Case', 'Sinter', 'Against', 'Its time', 'Ratio', 'Peak', 'Error'], ...rows].map((row) =>
    row.filter(isUsed),
  );
}

/** A table whose cases are in none of the reports is left as it is. A wrong result gets no figures. */
export function withTables(page: string, machines: readonly Merged[]): string {
  if (page.search(REGION) < 0) throw new UserError('The page has no `<!-- cases: PATTERN -->` and `<!-- end -->`.');
  return page.replace(REGION, (region, start: string, pattern: string, end: string) => {
    const isWanted = ({ name, status }: Outcome): boolean => status !== 'skipped' && new RegExp(pattern).test(name);
    const merged = machines.findLast(({ cases }) => cases.some(isWanted));
    if (!merged) return region;
    const cases = merged.cases.filter(isWanted);
    const failed = cases.find(({ status }) => status !== 'passed');
    if (failed) throw new UserError(`${failed.name} failed, so its figures cannot be written: ${failed.reason}`);
    const table = markdownTable(
      cases.some((outcome) => figuresOf(outcome).length > 0) ? figureRows(cases) : timeRows(cases),
    );
    return `${start}\n${table}\n\nOn ${merged.machine.device}.\n\n${end}`;
  });
}
