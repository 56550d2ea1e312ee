import { readFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';
import { messageOf } from '@sinter/core';
import { runCommand, UserError } from '../command.js';
import { userPath, writeAtomically } from '../paths.js';
import { headlineChart } from './charts.js';
import { readReport } from './json.js';
import { withTables } from './markdown.js';
import { mergedByMachine } from './merge.js';
import { pageOf } from './page.js';

const USAGE = `Usage: node conformance/dist/report/main.js [--html PATH] [--svg PATH] [--tables PATH] REPORT.json...

Merges reports. Each machine gets a part of the page; where its reports share a case, the last one named stands.

  --html PATH   write the page
  --svg PATH    write the headline chart of the first machine that has one
  --tables PATH fill in the tables of a Markdown page, such as docs/performance.md`;

const readPage = (path: string): Promise<string> =>
  readFile(path, 'utf8').catch((error) => Promise.reject(new UserError(`Cannot read ${path}: ${messageOf(error)}`)));

runCommand(async () => {
  const file = { type: 'string' } as const;
  const options = { help: { type: 'boolean' }, html: file, svg: file, tables: file } as const;
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  if (positionals.length === 0 || !(values.html || values.svg || values.tables)) throw new UserError(USAGE);
  const reports = positionals.map((path) => readReport(userPath(path)));
  const chart = mergedByMachine(reports).map(headlineChart).find(Boolean);
  if (values.svg && !chart) throw new UserError('No report has a headline case that was timed against PyTorch.');
  const tables = values.tables && withTables(await readPage(userPath(values.tables)), mergedByMachine(reports));
  for (const [path, text] of [
    [values.tables, `${tables}`],
    [values.html, pageOf(reports)],
    [values.svg, `${chart?.text}\n`],
  ] as const) {
    if (!path) continue;
    writeAtomically(userPath(path), text);
    console.log(`Wrote ${userPath(path)}`);
  }
  return 0;
});
