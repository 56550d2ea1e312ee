// The two ways to time a model: one shape when it is tuned, or requests of changing sizes from a cold start.

import type { Precision } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { type Repeats, repeat, type Timing, timingOf } from '@sinter/runtime/measure';
import type { Input } from '../models/inputs.js';
import type { Model, NamedArray, Run } from '../models/model.js';
import { makeRequest } from '../models/requests.js';
import type { Comparison } from './comparison.js';
import { compareWithHost, drawOutputs } from './random-outputs.js';

const BUDGET = 2000;
const TRAFFIC = { requests: 200, checked: 4, budget: 10_000 };

export interface Job {
  readonly model: Model;
  readonly runtime: Runtime;
  readonly inputs: readonly Input[];
  readonly precision: Precision;
  readonly runs: number | undefined;
}

export interface Measurement {
  /** Printed under `--json`. */
  readonly figures: { readonly outputs: readonly Comparison[]; readonly speedUp: number };
  readonly rows: readonly (readonly string[])[];
  /** A request on which the results differ, if any does. */
  readonly request: readonly NamedArray[];
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const milliseconds = (time: number): string => `${time < 100 ? time.toPrecision(3) : time.toFixed(0)} ms`;

const describe = ({ median, fastest, slowest, runs }: Timing): string =>
  `${milliseconds(median)} (${runs === 1 ? 'one run' : `median of ${runs}, ${milliseconds(fastest)} to ${milliseconds(slowest)}`})`;

/** The requests take turns, so that no run finds the last one's data in place. */
const timeInTurn = (run: Run, requests: readonly NamedArray[][], repeats: Repeats): Promise<Timing> =>
  repeat((turn) => timed(() => run(requests[turn % requests.length])), repeats);

export async function measureOneShape({ model, inputs, precision, runs }: Job): Promise<Measurement> {
  const requests = [0, 1].map((seed) => makeRequest(inputs, seed));
  const repeats = { warm: 0, least: runs ?? 1, most: runs ?? 200, budget: BUDGET };
  const firstRun = await timed(() => model.run(requests[1]));
  const warmup = await timed(() => model.warmup(requests[1]));
  const sinter = await timeInTurn(model.run, requests, { ...repeats, warm: 4 });
  // Taken last, so that they come from the tuned program that was timed.
  const draws = await drawOutputs(model.run, requests[0], precision);
  const host = await model.openBaseline();
  const outputs = await compareWithHost(draws, host, requests[0], precision);
  const baseline = await timeInTurn(host, requests.toReversed(), repeats);
  const figures = {
    outputs,
    milliseconds: { firstRun, warmup, sinter, baseline },
    speedUp: baseline.median / sinter.median,
  };
  const rows = [
    ['first run', `${milliseconds(firstRun)}, then ${milliseconds(warmup)} of tuning`],
    ['Sinter', describe(sinter)],
    ['host', `${describe(baseline)} on ${model.baseline}`],
  ];
  return { figures, rows, request: requests[0] };
}

const sumOf = (times: readonly number[]): number => times.reduce((sum, time) => sum + time, 0);

/** The time of each request after the first. Without a count it stops early once its budget is used up. */
async function serve(run: Run, inputs: readonly Input[], count: number, budget: number): Promise<number[]> {
  const times: number[] = [];
  for (let elapsed = 0; times.length < count && elapsed < budget; elapsed += times[times.length - 1]) {
    const request = makeRequest(inputs, times.length + 1);
    times.push(await timed(() => run(request)));
  }
  return times;
}

const isWorse = (a: Comparison, b: Comparison): boolean =>
  a.ok === b.ok ? (a.error ?? 0) / a.tolerance > (b.error ?? 0) / b.tolerance : !a.ok;

/** Both sides get the same requests in the same order, and nothing is warmed up, so compiling counts. */
export async function measureTraffic({ model, runtime, inputs, precision, runs }: Job): Promise<Measurement> {
  const budget = runs ? Number.POSITIVE_INFINITY : TRAFFIC.budget;
  const first = makeRequest(inputs, 0);
  const firstRun = await timed(() => model.run(first));
  const before = runtime.stats().programsCompiled;
  const ours = await serve(model.run, inputs, runs ?? TRAFFIC.requests, budget);
  const programsCompiled = runtime.stats().programsCompiled - before;
  const checked = Array.from({ length: Math.min(TRAFFIC.checked, ours.length + 1) }, (_, i) => makeRequest(inputs, i));
  const draws: NamedArray[][][] = [];
  for (const request of checked) draws.push(await drawOutputs(model.run, request, precision));

  const host = await model.openBaseline();
  await host(first);
  const theirs = await serve(host, inputs, ours.length, budget);
  const comparisons: Comparison[][] = [];
  for (const [i, request] of checked.entries())
    comparisons.push(await compareWithHost(draws[i], host, request, precision));
  const outputs = comparisons.reduce((worst, next) =>
    worst.map((each, i) => (isWorse(next[i], each) ? next[i] : each)),
  );

  const [sinter, baseline] = [ours, theirs].map((times) => ({ ...timingOf(times), mean: sumOf(times) / times.length }));
  const traffic = { requests: ours.length, checked: checked.length, programsCompiled };
  const speedUp = sumOf(theirs) / sumOf(ours.slice(0, theirs.length));
  const figures = { outputs, traffic, milliseconds: { firstRun, sinter, baseline }, speedUp };
  const rows = [
    ['first run', milliseconds(firstRun)],
    ['traffic', `${ours.length} more requests, with no warm-up; programs compiled meanwhile: ${programsCompiled}`],
    ['Sinter', `a mean of ${milliseconds(sinter.mean)}; ${describe(sinter)}`],
    ['host', `a mean of ${milliseconds(baseline.mean)}; ${describe(baseline)} on ${model.baseline}`],
  ];
  const failed = comparisons.findIndex((found) => found.some(({ ok }) => !ok));
  return { figures, rows, request: checked[Math.max(0, failed)] };
}
