import { precisionOn, SinterError } from '@sinter/core';
import { configure, settings } from '@sinter/runtime';
import { type Repeats, repeat, type Timing } from '@sinter/runtime/measure';
import { compare } from './comparison.js';
import { describeInputs, makeInputs, resolveInputs } from './models/inputs.js';
import type { Model, NamedArray, Run } from './models/model.js';
import { blamingModel, type ModelOptions, openModel } from './models/open.js';
import { type Outcome, outcomeOf, table } from './outcome.js';

const BUDGET = 2000;

async function timed<T>(work: () => Promise<T>): Promise<[T, number]> {
  const start = performance.now();
  const result = await work();
  return [result, performance.now() - start];
}

/** The inputs take turns, so that no run finds the last one's data in place. */
function time(run: Run, inputs: readonly NamedArray[][], repeats: Repeats): Promise<Timing> {
  return repeat(async (turn) => (await timed(() => run(inputs[turn % inputs.length])))[1], repeats);
}

const milliseconds = (time: number): string => `${time < 100 ? time.toPrecision(3) : time.toFixed(0)} ms`;

const describe = ({ median, fastest, slowest, runs }: Timing): string =>
  `${milliseconds(median)} (${runs === 1 ? 'one run' : `median of ${runs}, ${milliseconds(fastest)} to ${milliseconds(slowest)}`})`;

/** Names the first node or layer whose result left its range, if one did. */
async function findOverflow(model: Model, inputs: readonly NamedArray[]): Promise<string | undefined> {
  const { checkRange } = settings();
  configure({ checkRange: true });
  try {
    await model.runChecked(inputs);
    return undefined;
  } catch (error) {
    if (error instanceof SinterError && error.code === 'OVERFLOW') return error.message;
    throw error;
  } finally {
    configure({ checkRange });
  }
}

export async function bench(path: string, options: ModelOptions & { runs?: number }): Promise<Outcome> {
  const { model, runtime } = await openModel(path, options);
  const precision = precisionOn(runtime.device, settings().precision);
  const inputs = resolveInputs(model.inputs, options);
  const sets = [0, 1].map((seed) => makeInputs(inputs, seed));
  const repeats = { warm: 0, least: options.runs ?? 1, most: options.runs ?? 200, budget: BUDGET };

  const measured = await blamingModel(path, 'run', async () => {
    const [, firstRun] = await timed(() => model.run(sets[1]));
    const [, warmup] = await timed(() => model.warmup(sets[1]));
    const sinter = await time(model.run, sets, { ...repeats, warm: 4 });
    // Taken last, so that it comes from the tuned program that was timed.
    const results = await model.run(sets[0]);
    const onHost = Object.keys(runtime.stats().fallbacks);
    const baseline = await model.openBaseline();
    const references = await baseline(sets[0]);
    const outputs = results.map((result, i) => compare(result, references[i], precision));
    const host = await time(baseline, sets.toReversed(), repeats);
    const overflow = outputs.every(({ ok }) => ok) ? undefined : await findOverflow(model, sets[0]);
    return { outputs, overflow, onHost, milliseconds: { firstRun, warmup, sinter, baseline: host } };
  });

  const { outputs, overflow, onHost, milliseconds: times } = measured;
  const ok = outputs.length > 0 && outputs.every((output) => output.ok);
  const [device, speedUp] = [runtime.device.description, times.baseline.median / times.sinter.median];
  const rows = [
    ['model', path],
    ['inputs', describeInputs(inputs)],
    ['device', `${device}, ${precision}`],
    ...outputs.map((output) => ['parity', `${output.ok ? 'ok' : 'FAILED'}: ${output.name}: ${output.detail}`]),
    ...(overflow ? [['overflow', `${overflow}. If 16 bits are the cause, use ${model.cure}`]] : []),
    ...(onHost.length > 0 ? [['on the CPU', `${onHost.join(', ')} (see \`sinter explain\`)`]] : []),
    ['first run', `${milliseconds(times.firstRun)}, then ${milliseconds(times.warmup)} of tuning`],
    ['Sinter', describe(times.sinter)],
    ['host', `${describe(times.baseline)} on ${model.baseline}`],
    [
      'speed-up',
      `${speedUp < 100 ? speedUp.toPrecision(3) : speedUp.toFixed(0)}×${ok ? '' : ', but the results differ'}`,
    ],
  ];
  return outcomeOf(
    { ok, model: path, device, precision, baseline: model.baseline, inputs, ...measured, speedUp },
    table(rows),
  );
}
