import { parseArgs } from 'node:util';
import { runCommand, UserError } from '../command.js';
import { userPath, writeAtomically } from '../paths.js';
import { headlineChart } from './charts.js';
import { readReport } from './json.js';
import { mergedByMachine } from './merge.js';
import { pageOf } from './page.js';

const USAGE = `Usage: node conformance/dist/report/main.js [--html PATH] [--svg PATH] REPORT.json...

Merges reports. Each machine gets a part of the page; where its reports share a case, the last one named stands.

  --html PATH   write the page
  --svg PATH    write the headline chart of the first machine that has one`;

runCommand(async () => {
  const options = { help: { type: 'boolean' }, html: { type: 'string' }, svg: { type: 'string' } } as const;
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  if (positionals.length === 0 || !(values.html || values.svg)) throw new UserError(USAGE);
  const reports = positionals.map((path) => readReport(userPath(path)));
  const chart = mergedByMachine(reports).map(headlineChart).find(Boolean);
  if (values.svg && !chart) throw new UserError('No report has a headline case that was timed against PyTorch.');
  for (const [path, text] of [
    [values.html, pageOf(reports)],
    [values.svg, `${chart?.text}\n`],
  ] as const) {
    if (!path) continue;
    writeAtomically(userPath(path), text);
    console.log(`Wrote ${userPath(path)}`);
  }
  return 0;
});
