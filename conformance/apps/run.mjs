// Installs packages that users have, each beside Sinter's tarball in an empty folder, and runs a small program that
// knows nothing of Sinter: once as it is, and once with `--import sinter/register`. Sinter must have run its models,
// and the results must agree. Run `npm run build` first.
//
//   node conformance/apps/run.mjs [APP]... [--quick] [--keep FOLDER]
//
// --quick  runs only those that `npm test` has time for
// --keep   works in FOLDER and leaves the projects there, so that the next run installs only Sinter

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { relativeError, TOLERANCES } from '@sinter/runtime/measure';
import { pack } from '../../scripts/setup/pack.mjs';
import { runCommand, Unavailable, UserError } from '../dist/command.js';
import { APPS } from './apps.mjs';

/** `npm test` would hand the checkout's settings on. */
const VARIABLES = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_|^NODE_(PATH|OPTIONS)$/.test(name)),
);
const ON_SINTER = {
  SINTER_DEVICE: process.env.SINTER_DEVICE ?? 'cpu',
  SINTER_PRECISION: 'fp32',
  SINTER_LOG_MODELS: '1',
};
const STOCK = { SINTER_DEVICE: 'auto', CUDA_VISIBLE_DEVICES: '' };

function run(cwd, program, args, variables = {}) {
  const options = { cwd, env: { ...VARIABLES, ...variables }, encoding: 'utf8', maxBuffer: 2 ** 28 };
  const { status, stdout, stderr, error } = spawnSync(program, args, options);
  if (status !== 0) throw new Error(`${path.basename(program)} ${args.join(' ')} failed:\n${error ?? stderr}`);
  return { stdout, stderr };
}

async function install(folder, app, tarball) {
  for (const write of app.files) await write(folder);
  fs.writeFileSync(path.join(folder, 'package.json'), JSON.stringify({ overrides: app.overrides }));
  for (const file of [`programs/${app.program}`, 'probe.mjs', 'stock-tfjs.cjs'])
    fs.copyFileSync(new URL(file, import.meta.url), path.join(folder, path.basename(file)));
  fs.rmSync(path.join(folder, 'node_modules/sinter'), { recursive: true, force: true });
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--no-package-lock', '--prefer-offline'];
  run(folder, 'npm', ['install', ...flags, ...app.install, tarball]);
}

function runProgram(folder, args, variables) {
  const { stdout, stderr } = run(folder, process.execPath, args, variables);
  return { outputs: JSON.parse(stdout.trim().split('\n').at(-1)), stderr };
}

function check(folder, { program, models, reference, compared = (numbers) => numbers, bound = TOLERANCES.fp32 }) {
  const stock = runProgram(folder, ['--require', './stock-tfjs.cjs', program], STOCK);
  const edited = reference && runProgram(path.join(folder, reference), [path.join(folder, program)], STOCK);
  const ours = runProgram(folder, ['--import', 'sinter/register', '--import', './probe.mjs', program], ON_SINTER);
  const { programsRun } = JSON.parse(fs.readFileSync(path.join(folder, 'stats.json'), 'utf8'));
  const placements = ours.stderr.match(/^sinter: .*/gm) ?? [];
  const onSinter = placements.filter((line) => !/runs on (ONNX Runtime's own|its own|the backend)/.test(line));
  const problems = ours.stderr.match(/\[SINTER_.*/g) ?? [];
  if (onSinter.length !== models || placements.length !== models)
    problems.push(`${onSinter.length} models ran on Sinter, not ${models}`);
  if (!(programsRun > 0)) problems.push('Sinter ran no program');
  const errors = Object.entries(stock.outputs).map(([name, expected]) => {
    const { length } = ours.outputs[name];
    if (length !== expected.length)
      return problems.push(`${name} has ${length} numbers, not ${expected.length}`) && name;
    const errorAgainst = (numbers) => relativeError(compared(ours.outputs[name]), compared(numbers));
    const error = errorAgainst(edited ? edited.outputs[name] : expected);
    if (!(error <= bound)) problems.push(`the error of ${name} is beyond ${bound}`);
    const aside = edited
      ? ` against ${reference}, and ${errorAgainst(expected).toExponential(1)} against the unedited model`
      : '';
    return `${name}[${length}] ${error.toExponential(1)}${aside}`;
  });
  return { problems, lines: [...placements, `programs run: ${programsRun}; errors: ${errors.join(', ')}`] };
}

runCommand(async () => {
  const options = { quick: { type: 'boolean' }, keep: { type: 'string' } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const unknown = positionals.find((name) => !Object.hasOwn(APPS, name));
  if (unknown) throw new UserError(`There is no app '${unknown}'. There are: ${Object.keys(APPS).join(', ')}.`);
  const all = Object.keys(APPS).filter((name) => !values.quick || APPS[name].quick);
  const root = values.keep ? path.resolve(values.keep) : fs.mkdtempSync(path.join(os.tmpdir(), 'sinter-apps-'));
  if (!values.keep) process.once('exit', () => fs.rmSync(root, { recursive: true, force: true }));
  const [{ tarball }] = pack(root, { rootOnly: true });
  let failures = 0;
  for (const name of positionals.length > 0 ? positionals : all) {
    const folder = path.join(root, name);
    const start = performance.now();
    const { problems, lines, skipped } = await install(folder, APPS[name], tarball)
      .then(() => check(folder, APPS[name]))
      .catch((error) =>
        error instanceof Unavailable
          ? { problems: [], lines: [error.message], skipped: true }
          : { problems: [error.message], lines: [] },
      );
    const verdict = skipped ? 'skipped' : problems.length > 0 ? 'FAILED' : 'ok';
    console.log(`${verdict}  ${APPS[name].install.join(' ')}  (${((performance.now() - start) / 1000).toFixed(0)} s)`);
    for (const line of [...lines, ...problems]) console.log(`    ${line}`);
    if (problems.length > 0) failures++;
    if (!values.keep) fs.rmSync(folder, { recursive: true, force: true });
  }
  return failures > 0 ? 1 : 0;
});
