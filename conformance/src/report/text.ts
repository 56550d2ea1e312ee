import type { Step } from '../faces/face.js';
import type { Outcome } from '../outcome.js';
import { figure, lineOf, ratio, scientific, tableOf } from './format.js';

const HEADINGS = ['case', 'error', 'tolerance', 'Sinter ms', 'host ms', 'speed-up', 'fallbacks', 'result'];
const WAYS = { eager: 'eager', compiled_graph: 'compiled, graphed' };

const orDash = (x: number | undefined, print: (x: number) => string): string => (x === undefined ? '-' : print(x));

function profileOf(steps: readonly Step[]): string {
  const rows = steps.map(({ milliseconds, ops, engine, shapes, detail }) => [
    '',
    orDash(milliseconds, (time) => time.toFixed(4)),
    ops,
    engine,
    `${shapes}  ${detail}`,
  ]);
  const isTimed = steps.every(({ milliseconds }) => milliseconds !== undefined);
  const total = steps.reduce((sum, { milliseconds = 0 }) => sum + milliseconds, 0);
  const last = ['', isTimed ? total.toFixed(4) : '-', `${steps.length} steps`, '', ''];
  return tableOf([['', 'ms', 'ops', 'engine', 'shapes and detail'], ...rows, last], 'lrlll');
}

/** Prints the main table a line at a time, so that a run that is cut short has said what it found. */
export function outcomePrinter(names: readonly string[]): (outcome: Outcome) => void {
  const widths = [-Math.max(...names.map(({ length }) => length)), 7, 9, 9, 9, 9, 9, -1];
  let needsHeadings = true;
  return ({ name, error, tolerance, time, host, speedUp, fallbacks, status, reason, steps }) => {
    if (needsHeadings) console.log(`\n${lineOf(HEADINGS, widths)}`);
    const times = [orDash(time?.median, figure), orDash(host?.milliseconds, figure), orDash(speedUp, ratio)];
    const result = (status === 'failed' ? 'FAILED' : status) + (reason ? `: ${reason}` : '');
    const parity = [orDash(error, scientific), scientific(tolerance)];
    console.log(lineOf([name, ...parity, ...times, orDash(fallbacks, String), result], widths));
    if (steps) console.log(profileOf(steps));
    needsHeadings = steps !== undefined;
  };
}

function goalsOf(outcomes: readonly Outcome[]): string | undefined {
  const rows = outcomes.flatMap(({ name, time, host, speedUp, peer, goal }) => {
    if (!time || !(goal || peer)) return [];
    const peerTime = peer && 'milliseconds' in peer ? peer.milliseconds : undefined;
    const limit = goal?.milliseconds && ['a limit', figure(goal.milliseconds), ratio(goal.milliseconds / time.median)];
    const other =
      goal?.against === 'host'
        ? [host?.path ?? 'the host', orDash(host?.milliseconds, figure), orDash(speedUp, ratio)]
        : [peer ? `PyTorch ${WAYS[peer.way]}` : 'PyTorch', orDash(peerTime, figure), orDash(peer?.ratio, ratio)];
    const unmeasured = `not measured${peer && 'missing' in peer ? `: ${peer.missing}` : ''}`;
    const verdict = goal?.met === undefined ? unmeasured : goal.met ? 'met' : 'MISSED';
    const spread = `${figure(time.fastest)} to ${figure(time.slowest)}`;
    return [
      [name, figure(time.median), spread, ...(limit || other), goal ? `${goal.ratio}x` : '-', goal ? verdict : ''],
    ];
  });
  const headings = ['case', 'Sinter ms', 'range', 'against', 'its ms', 'ratio', 'goal', ''];
  return rows.length > 0 ? tableOf([headings, ...rows], 'lrrlrrrl') : undefined;
}

function stallsOf(outcomes: readonly Outcome[]): string | undefined {
  const rows = outcomes.flatMap(({ name, stall, host }) =>
    stall === undefined ? [] : [[name, figure(stall), orDash(host?.stall, figure)]],
  );
  return rows.length > 0 ? tableOf([['longest event-loop stall', 'Sinter ms', 'host ms'], ...rows], 'lrr') : undefined;
}

const METHOD = [
  "The error is against ONNX Runtime's CPU provider, and against tfjs's cpu backend where that ran.",
  "Times are medians. The host is tfjs's cpu backend for tfjs, and the CPU provider for the other faces.",
];

/** What follows the main table. */
export function summaryOf(outcomes: readonly Outcome[]): string {
  const notes = new Set([...METHOD, ...outcomes.flatMap(({ notes = [] }) => notes)]);
  const stacks = new Set(outcomes.flatMap(({ stack }) => stack ?? []));
  return [goalsOf(outcomes), stallsOf(outcomes), [...notes].join('\n'), ...stacks].filter(Boolean).join('\n\n');
}

export const tallyOf = (outcomes: readonly Outcome[]): string =>
  ['passed', 'failed', 'skipped']
    .map((wanted) => `${outcomes.filter(({ status }) => status === wanted).length} ${wanted}`)
    .join(', ');
