import { precisionOn } from '@sinter/core';
import { settings } from '@sinter/runtime';
import { describeInputs, describeSpecs, MissingSizes, withoutData } from './models/inputs.js';
import { blamingModel, inputsFor, type ModelOptions, openModel } from './models/open.js';
import { makeRequest } from './models/requests.js';
import { type Outcome, outcomeOf, table } from './outcome.js';

/** What is claimed depends on neither the device nor the sizes. Only the steps do, and they need a run. */
export async function explain(path: string, options: ModelOptions): Promise<Outcome> {
  const { model, runtime, noGpu } = await openModel(path, options, { needsGpu: false });
  const reasons = noGpu === undefined ? [] : [`The steps are not shown, since there is no usable GPU: ${noGpu}`];
  const inputs = await inputsFor(model, options).catch((error: unknown) => {
    if (!(error instanceof MissingSizes)) throw error;
    if (noGpu === undefined)
      reasons.push(`To see the steps too, add ${error.options}, or give real inputs with --input.`);
    return undefined;
  });
  const placement = await blamingModel(path, 'run', async () =>
    inputs && noGpu === undefined ? model.explain(makeRequest(inputs, 0)) : model.claims(),
  );
  const { steps, onHost } = placement;
  const notes = [...reasons, ...placement.notes];
  const device = noGpu === undefined ? runtime.device.description : 'none';
  const precision = precisionOn(runtime.device, settings().precision);
  const stepRows = steps.map(({ part, engine, ops, shapes, detail }) => [
    ...(part === undefined ? [] : [part]),
    engine,
    `${ops}  ${shapes}${detail && `  (${detail})`}`,
  ]);
  const hostRows = onHost.map(({ op, name = '', reason = '' }) => [`  ${op}`, name, reason]);
  const shown = inputs ? withoutData(inputs) : model.inputs;
  return outcomeOf({ ok: true, model: path, device, precision, inputs: shown, steps, onHost, notes }, [
    ...table([
      ['model', path],
      ['inputs', inputs ? describeInputs(inputs) : describeSpecs(model.inputs)],
      ['device', `${device}, ${precision}`],
    ]),
    '',
    ...(steps.length > 0 ? [...table(stepRows), ''] : []),
    ...steps.flatMap(({ pins = [] }) => pins.map((pin) => `Compiled again for each value of a size: ${pin}`)),
    ...notes,
    onHost.length > 0 ? "Left to the host's CPU path:" : "Nothing is left to the host's CPU path.",
    ...table(hostRows),
  ]);
}
