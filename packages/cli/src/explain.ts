import { precisionOn } from '@sinter/core';
import { settings } from '@sinter/runtime';
import { describeInputs, makeInputs, resolveInputs } from './models/inputs.js';
import { blamingModel, type ModelOptions, openModel } from './models/open.js';
import { type Outcome, outcomeOf, table } from './outcome.js';

export async function explain(path: string, options: ModelOptions): Promise<Outcome> {
  const { model, runtime } = await openModel(path, options);
  const inputs = resolveInputs(model.inputs, options);
  const placement = await blamingModel(path, 'run', () => model.explain(makeInputs(inputs, 0)));
  const { steps, onHost, notes } = placement;
  const [device, precision] = [runtime.device.description, precisionOn(runtime.device, settings().precision)];
  const stepRows = steps.map(({ part, engine, ops, shapes, detail }) => [
    ...(part === undefined ? [] : [part]),
    engine,
    `${ops}  ${shapes}${detail && `  (${detail})`}`,
  ]);
  const hostRows = onHost.map(({ op, name = '', reason = '' }) => [`  ${op}`, name, reason]);
  return outcomeOf({ ok: true, model: path, device, precision, inputs, ...placement }, [
    ...table([
      ['model', path],
      ['inputs', describeInputs(inputs)],
      ['device', `${device}, ${precision}`],
    ]),
    '',
    ...table(stepRows),
    '',
    ...steps.flatMap(({ pins = [] }) => pins.map((pin) => `Compiled again for each value of a size: ${pin}`)),
    ...notes,
    onHost.length > 0 ? "Left to the host's CPU path:" : "Nothing is left to the host's CPU path.",
    ...table(hostRows),
  ]);
}
