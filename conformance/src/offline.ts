import { parseArgs } from 'node:util';
import { configure } from '@sinter/runtime';
import { RESNET_SET, writeAssets } from './assets/assets.js';
import { DATA_SETS } from './assets/data-sets.js';
import { GRAPH_SET } from './assets/graphs.js';
import { WHISPER_SET } from './assets/whisper.js';
import { runCommand, UserError } from './command.js';
import { userPath } from './paths.js';

const SETS = [RESNET_SET, ...Object.keys(DATA_SETS)];

const USAGE = `Usage: node conformance/dist/offline.js FOLDER [SET]...

Writes data sets for a host with no network: ${SETS.join(', ')}.
The default, ${RESNET_SET}, is the trained ResNet-18 in float16, its labels and the decoded sample photo.
The set ${GRAPH_SET} is that section's ONNX graphs without their large weights, which are refilled with seeded noise.
The set ${WHISPER_SET} is Whisper-tiny's graphs in the same way, for the language section.
There, give the folder to the suite or the demo as --assets FOLDER, or as CONFORMANCE_ASSETS.`;

runCommand(async () => {
  const { positionals, values } = parseArgs({ allowPositionals: true, options: { help: { type: 'boolean' } } });
  if (values.help || positionals.length === 0) throw new UserError(USAGE);
  const sets = positionals.length > 1 ? positionals.slice(1) : [RESNET_SET];
  const unknown = sets.find((set) => !SETS.includes(set));
  if (unknown !== undefined) throw new UserError(`There is no data set '${unknown}'. There are: ${SETS.join(', ')}.`);
  configure({ device: 'cpu' });
  const folder = userPath(positionals[0]);
  for (const set of sets) await writeAssets(folder, set);
  console.log(`Wrote ${folder}`);
  return 0;
});
