import { parseArgs } from 'node:util';
import { configure } from '@sinter/runtime';
import { writeAssets } from './assets/assets.js';
import { runCommand, UserError } from './command.js';
import { userPath } from './paths.js';

const USAGE = `Usage: node conformance/dist/offline.js FOLDER

Writes the trained ResNet-18 in float16, its labels and the decoded sample photo, for a host with no network.
There, give the folder to the suite or the demo as --assets FOLDER, or as CONFORMANCE_ASSETS.`;

runCommand(async () => {
  const { positionals, values } = parseArgs({ allowPositionals: true, options: { help: { type: 'boolean' } } });
  if (values.help || positionals.length !== 1) throw new UserError(USAGE);
  configure({ device: 'cpu' });
  const folder = userPath(positionals[0]);
  await writeAssets(folder);
  console.log(`Wrote ${folder}`);
  return 0;
});
