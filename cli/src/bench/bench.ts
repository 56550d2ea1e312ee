import { precisionOn, SinterError } from '@sinter/core';
import { configure, settings } from '@sinter/runtime';
import { describeInputs, hasRanges, withoutData } from '../models/inputs.js';
import type { Model, NamedArray } from '../models/model.js';
import { blamingModel, inputsFor, type ModelOptions, openModel } from '../models/open.js';
import { type Outcome, outcomeOf, table } from '../outcome.js';
import { measureOneShape, measureTraffic } from './measurements.js';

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
  const inputs = await inputsFor(model, options);
  const measure = hasRanges(inputs) ? measureTraffic : measureOneShape;
  const { figures, rows, request } = await blamingModel(path, 'run', () =>
    measure({ model, runtime, inputs, precision, runs: options.runs }),
  );
  const { outputs, speedUp } = figures;
  const onHost = Object.keys(runtime.stats().fallbacks);
  const agrees = outputs.every((output) => output.ok);
  const overflow = agrees ? undefined : await blamingModel(path, 'run', () => findOverflow(model, request));
  const ok = outputs.length > 0 && agrees;
  const device = runtime.device.description;
  const ratio = `${speedUp < 100 ? speedUp.toPrecision(3) : speedUp.toFixed(0)}×`;
  const { baseline } = model;
  return outcomeOf(
    { ok, model: path, device, precision, baseline, inputs: withoutData(inputs), overflow, onHost, ...figures },
    table([
      ['model', path],
      ['inputs', describeInputs(inputs)],
      ['device', `${device}, ${precision}`],
      ...outputs.map((output) => ['parity', `${output.ok ? 'ok' : 'FAILED'}: ${output.name}: ${output.detail}`]),
      ...(overflow ? [['overflow', `${overflow}. If 16 bits are the cause, use ${model.cure}`]] : []),
      ...(onHost.length > 0 ? [['on the CPU', `${onHost.join(', ')} (see \`sinter explain\`)`]] : []),
      ...rows,
      ['speed-up', ok ? ratio : `${ratio}, but the results differ`],
    ]),
  );
}
