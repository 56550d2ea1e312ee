import { boundGraph, describeStep, type FlatGraph, type Precision, type StepReport, workIn } from '@sinter/core';
import type { Observer } from '../programs/plan.js';
import type { Peak } from './peak.js';
import { adviceFor, precisionOf } from './tensor-cores.js';

export interface TimedStepReport extends StepReport {
  /** The device's time for the step when it is launched on its own. */
  readonly milliseconds: number;
}

/** One run of a program, step by step. */
export type TimedRun = readonly { readonly report: TimedStepReport; readonly body: FlatGraph }[];

/** The observer that adds each run to `runs`. */
export const timingInto = (runs: TimedRun[]): Observer => ({
  timed: true,
  ran(plan, times = [], binding) {
    const bodies = plan.steps.map(({ body }) => (binding ? boundGraph(body, binding) : body));
    runs.push(
      plan.describe().map((step, i) => ({
        report: { ...step, shapes: describeStep(bodies[i]).shapes, milliseconds: times[i] },
        body: bodies[i],
      })),
    );
  },
});

/** One step's time, and how near it comes to the device's peak. */
export interface ProfiledStep extends TimedStepReport {
  /** Which of the programs that ran it belongs to, from 0. */
  readonly program: number;
  /** Two operations are counted for each multiplication of a contraction. Other steps have 0. */
  readonly teraflops: number;
  /** Each input and output is counted once. */
  readonly gigabytesPerSecond: number;
  /** `teraflops` as a share of the peak in the step's precision. It is absent for a step that is not a float contraction. */
  readonly ofPeakCompute?: number;
  /** `gigabytesPerSecond` as a share of the peak. Data that fits in the GPU's cache can take it above 1. */
  readonly ofPeakBandwidth: number;
  /** What keeps the step from the full speed of Tensor Cores, and what to change. */
  readonly advice?: string;
}

function rate(
  { report, body }: TimedRun[number],
  program: number,
  peak: Peak,
  precisions: readonly Precision[],
): ProfiledStep {
  const { multiplications, bytes } = workIn(body);
  const perMillisecond = (amount: number): number => (report.milliseconds > 0 ? amount / report.milliseconds : 0);
  const [teraflops, gigabytesPerSecond] = [perMillisecond(2 * multiplications) / 1e9, perMillisecond(bytes) / 1e6];
  const [precision, advice] = [precisionOf(body), adviceFor(body, precisions)];
  return {
    ...report,
    program,
    teraflops,
    gigabytesPerSecond,
    ...(precision && { ofPeakCompute: teraflops / peak.teraflops[precision] }),
    ofPeakBandwidth: gigabytesPerSecond / peak.gigabytesPerSecond,
    ...(advice && { advice }),
  };
}

const totalOf = (steps: readonly TimedStepReport[]): number => steps.reduce((sum, step) => sum + step.milliseconds, 0);
const figure = (x: number): string => (x >= 100 ? x.toFixed(0) : x.toPrecision(3));
const withShare = (x: number, share?: number): string =>
  x === 0 ? '' : figure(x) + (share === undefined ? '' : ` (${Math.round(100 * share)}%)`);

/** Where the device's time went. Print it for a table. */
export class Profile {
  /** In the order in which they ran. */
  readonly steps: readonly ProfiledStep[];
  /** The sum of the steps' times. */
  readonly milliseconds: number;
  readonly #precisions: readonly Precision[];

  /** @internal */
  constructor(
    /** The hardware and the libraries' versions. */
    readonly device: string,
    readonly peak: Peak,
    runs: readonly TimedRun[],
    precisions: readonly Precision[],
  ) {
    this.#precisions = precisions;
    this.steps = runs.flatMap((run, program) => run.map((step) => rate(step, program, peak, precisions)));
    this.milliseconds = totalOf(this.steps);
  }

  /** A table of the steps, slowest first, with any advice under its step. */
  toString(): string {
    const steps = this.steps.toSorted((a, b) => b.milliseconds - a.milliseconds);
    const rows = [
      ['ms', 'TFLOP/s', 'GB/s', 'engine', 'step'],
      ...steps.map((step) => [
        step.milliseconds.toFixed(4),
        withShare(step.teraflops, step.ofPeakCompute),
        withShare(step.gigabytesPerSecond, step.ofPeakBandwidth),
        step.engine,
        `${step.ops}  ${step.shapes}`,
      ]),
    ];
    const widths = [0, 1, 2, 3].map((column) => rows.reduce((most, row) => Math.max(most, row[column].length), 0));
    const lines = rows.flatMap((row, i) => {
      const cells = row.map((cell, column) =>
        column < 3 ? cell.padStart(widths[column]) : cell.padEnd(widths[column]),
      );
      const advice = steps[i - 1]?.advice;
      return [cells.join('  '), ...(advice ? [`${' '.repeat(widths[0])}  ${advice}`] : [])];
    });
    const contractions = Object.entries(this.peak.teraflops)
      .filter(([name]) => this.#precisions.includes(name as Precision))
      .map(([name, teraflops]) => `${figure(teraflops)} in ${name}`);
    return [
      `${steps.length} ${steps.length === 1 ? 'step' : 'steps'} in ${figure(this.milliseconds)} ms on ${this.device}`,
      `Peak: ${figure(this.peak.gigabytesPerSecond)} GB/s; TFLOP/s ${contractions.join(', ')}`,
      ...lines,
    ].join('\n');
  }

  /**
   * The steps end to end, under their programs, as the text of a JSON file that Perfetto and chrome://tracing open.
   *
   * @example
   * writeFileSync('trace.json', profile.trace());
   */
  trace(): string {
    const track = { pid: 1, tid: 1 };
    const events: object[] = [{ ...track, ph: 'M', name: 'process_name', args: { name: this.device } }];
    // Whole nanoseconds, so that rounding never makes a step outlast its program.
    const lengthOf = ({ milliseconds }: ProfiledStep): number => Math.max(1, Math.round(milliseconds * 1e6));
    let now = 0;
    const slice = (name: string, cat: string, length: number, args: object): void =>
      void events.push({ ...track, ph: 'X', name, cat, ts: now / 1000, dur: length / 1000, args });
    for (const [i, step] of this.steps.entries()) {
      if (this.steps[i - 1]?.program !== step.program) {
        const own = this.steps.filter(({ program }) => program === step.program);
        const length = own.reduce((sum, each) => sum + lengthOf(each), 0);
        slice(`program ${step.program}`, 'program', length, { steps: own.length });
      }
      slice(step.ops, step.engine, lengthOf(step), step);
      now += lengthOf(step);
    }
    return JSON.stringify({ traceEvents: events, displayTimeUnit: 'ns' });
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }
}
