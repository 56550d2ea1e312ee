import { parseArgs } from 'node:util';
import { configure } from '@sinter/runtime';
import { TRAINING_WORKS } from '../cases/tfjs-table.js';
import { chooseDevice, runCommand, UserError } from '../command.js';
import { seededImages } from '../models/images.js';
import { RESNET_50 } from '../models/resnet.js';
import { seededModel } from '../models/seeded.js';
import { figure, lineOf, spreadOf } from '../report/format.js';
import { machineOf } from '../report/json.js';
import { type Attempt, attempt, TENSORFLOW, WASM } from './other-backends.js';

const USAGE = `Usage: node conformance/dist/baselines/backend-times.js [TEXT]...

Times tfjs-node and tfjs wasm alone on the large tfjs cases, which needs no GPU. TEXT chooses cases by part of a name.`;

const WIDTHS = [-19, -10, 9, -1];

runCommand(async () => {
  const { values, positionals } = parseArgs({ options: { help: { type: 'boolean' } }, allowPositionals: true });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  const predict = (backend: typeof WASM, batch: number) => () =>
    attempt(backend, 'predict', seededModel(RESNET_50), seededImages(batch, RESNET_50.side, 1));
  const works: (readonly [string, () => Promise<Attempt>])[] = [
    ['infer-resnet50-1', predict(WASM, 1)],
    ['infer-resnet50-1', predict(TENSORFLOW, 1)],
    ['infer-resnet50-64', predict(TENSORFLOW, 64)],
    ...TRAINING_WORKS.map(
      ({ model, network, batchSize }) =>
        [`train-${model}-${batchSize}`, () => attempt(TENSORFLOW, 'fit', network, batchSize)] as const,
    ),
  ];
  const chosen = works.filter(([name]) => positionals.length === 0 || positionals.some((text) => name.includes(text)));
  if (chosen.length === 0) throw new UserError(`No case matches. There are: ${[...new Map(works).keys()].join(', ')}.`);

  configure({ device: 'cpu' });
  const { cpu, node, tfjs } = machineOf(chooseDevice());
  console.log(`Host: ${cpu}; Node ${node}, tfjs ${tfjs}\n\n${lineOf(['case', 'back end', 'ms', 'range'], WIDTHS)}`);
  let status = 0;
  for (const [name, work] of chosen) {
    const tried = await work();
    const cells = 'missing' in tried ? ['-', tried.missing] : [figure(tried.time.median), spreadOf(tried.time)];
    console.log(lineOf([name, tried.name, ...cells], WIDTHS));
    if ('missing' in tried) status = 1;
  }
  return status;
});
