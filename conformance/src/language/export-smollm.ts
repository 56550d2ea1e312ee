import { parseArgs } from 'node:util';
import { configure } from '@sinter/runtime';
import { runCommand, UserError } from '../command.js';
import { FORMS, type Form } from './models/architectures.js';
import { smolLmFolders } from './models/smollm.js';

const USAGE = `Usage: node conformance/dist/language/export-smollm.js FORM...

Writes SmolLM2-135M-Instruct as ONNX for transformers.js, and prints each folder. The forms: ${Object.keys(FORMS).join(', ')}.`;

runCommand(async () => {
  const { positionals, values } = parseArgs({ allowPositionals: true, options: { help: { type: 'boolean' } } });
  if (values.help || positionals.length === 0 || !positionals.every((form) => Object.hasOwn(FORMS, form)))
    throw new UserError(USAGE);
  configure({ device: 'cpu' });
  console.log((await smolLmFolders(positionals as Form[])).join('\n'));
  return 0;
});
