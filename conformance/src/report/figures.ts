// What the terminal and the page say of a case that has several figures.

import type { Figure } from '../figure.js';
import type { Outcome } from '../outcome.js';
import { figure, ratio, tableOf } from './format.js';
import { trafficRemarksOf } from './traffic.js';

export const figuresOf = ({ traffic, language }: Outcome): readonly Figure[] => (traffic ?? language)?.figures ?? [];

const amountOf = (value: number, unit: Figure['unit']): string =>
  unit === 'x' ? ratio(value) : unit === 'programs' ? String(value) : `${figure(value)} ${unit}`;

function cellsOf({ name, value, unit, goal, met, detail }: Figure): string[] {
  const verdict = met === undefined ? 'not measured' : met ? 'met' : 'MISSED';
  const aim = goal ? [`${goal.relation} ${amountOf(goal.value, unit)}`, verdict] : ['', ''];
  return [name, value === undefined ? '-' : amountOf(value, unit), ...aim, detail];
}

export function figureLineOf(each: Figure): string {
  const [name, amount, goal, verdict, detail] = cellsOf(each);
  return `${name}: ${amount}${goal && `, goal ${goal}: ${verdict}`} (${detail})`;
}

/** A case's figures and remarks, indented to stand under its line of the main table. */
export function figureTableOf(outcome: Outcome): string {
  const { traffic, language } = outcome;
  const remarks = traffic ? trafficRemarksOf(traffic) : (language?.remarks ?? []);
  return [tableOf(figuresOf(outcome).map(cellsOf), 'lrlll'), ...remarks].join('\n').replace(/^/gm, '    ');
}

export function figureTallyOf(outcomes: readonly Outcome[]): string | undefined {
  const aimed = outcomes.flatMap(figuresOf).filter(({ goal }) => goal);
  if (aimed.length === 0) return undefined;
  const count = (wanted?: boolean): number => aimed.filter(({ met }) => met === wanted).length;
  return `Goals of the figures: ${count(true)} met, ${count(false)} missed, ${count(undefined)} not measured.`;
}
