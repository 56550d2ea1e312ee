// What the terminal and the page say of a traffic case.

import type { Outcome } from '../outcome.js';
import { type Figure, placeOf } from '../traffic/figures.js';
import type { Traffic } from '../traffic/measurement.js';
import type { PeerTrace } from '../traffic/peer.js';
import { figure, mebibytes, ratio, scientific, tableOf } from './format.js';

/** Shorter stalls are left to the JSON. */
const MIN_LISTED_STALL = 5;

const amountOf = (value: number, unit: Figure['unit']): string =>
  unit === 'x' ? ratio(value) : unit === 'ms' ? `${figure(value)} ms` : String(value);

function cellsOf({ name, value, unit, goal, met, detail }: Figure): string[] {
  const verdict = met === undefined ? 'not measured' : met ? 'met' : 'MISSED';
  const aim = goal ? [`${goal.relation} ${amountOf(goal.value, unit)}`, verdict] : ['', ''];
  return [name, value === undefined ? '-' : amountOf(value, unit), ...aim, detail];
}

export function figureLineOf(each: Figure): string {
  const [name, amount, goal, verdict, detail] = cellsOf(each);
  return `${name}: ${amount}${goal && `, goal ${goal}: ${verdict}`} (${detail})`;
}

function peerLineOf({ trace, missing, savedAt }: PeerTrace): string {
  const name = "The peer, ONNX Runtime's CUDA provider,";
  if (!trace) return `${name} was not timed: ${missing}`;
  const [start, later] = [trace.stalls.untilFirstResult, trace.stalls.afterwards].map(([longest]) =>
    figure(longest?.milliseconds ?? 0),
  );
  const error = trace.error === undefined ? '' : `, and has an error of ${scientific(trace.error)}`;
  return `${name} stalls for ${start} ms and then ${later} ms${error}${savedAt ? ` (as timed at ${savedAt})` : ''}`;
}

function remarksOf({ trace: { stalls, usage, peakResident, notes = [] }, peer }: Traffic): string[] {
  const listed = [...stalls.untilFirstResult, ...stalls.afterwards].filter(
    ({ milliseconds }) => milliseconds >= MIN_LISTED_STALL,
  );
  const { used = 0, peak = 0, reserved = 0 } = usage?.memory ?? {};
  return [
    `Memory: ${mebibytes(used)} used, ${mebibytes(peak)} at the peak, ${mebibytes(reserved)} reserved; ${mebibytes(peakResident)} on the host`,
    ...(peer ? [peerLineOf(peer)] : []),
    ...notes,
    ...listed.map((stall) => `A stall of ${figure(stall.milliseconds)} ms ${placeOf(stall)}`),
  ];
}

/** A case's figures and remarks, indented to stand under its line of the main table. */
export function trafficOf(traffic: Traffic): string {
  return [tableOf(traffic.figures.map(cellsOf), 'lrlll'), ...remarksOf(traffic)].join('\n').replace(/^/gm, '    ');
}

export function trafficTallyOf(outcomes: readonly Outcome[]): string | undefined {
  const aimed = outcomes.flatMap(({ traffic }) => traffic?.figures ?? []).filter(({ goal }) => goal);
  if (aimed.length === 0) return undefined;
  const count = (wanted?: boolean): number => aimed.filter(({ met }) => met === wanted).length;
  return `Traffic goals: ${count(true)} met, ${count(false)} missed, ${count(undefined)} not measured.`;
}
