import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { messageOf } from '@sinter/core';
import { assetsFrom } from './assets/assets.js';
import { Baselines } from './baselines/baselines.js';
import type { Case, Context } from './cases/case.js';
import { CASES } from './cases/table.js';
import { Workloads } from './cases/workloads.js';
import { chooseDevice, runCommand, UserError } from './command.js';
import type { Outcome } from './outcome.js';
import { PACKAGE, userPath } from './paths.js';
import { machineOf, writeReport } from './report/json.js';
import { outcomePrinter, summaryOf, tallyOf } from './report/text.js';
import { runSuite } from './suite.js';

const USAGE = `Usage: npm run conformance -- [OPTION]... [PATTERN]...

Runs each case on Sinter and on its host's default path. Patterns are regular expressions that choose cases by name.

  --list          print the cases' names
  --test          what suits CI: no PyTorch, and no large model on tfjs's cpu backend
  --no-peers      do not time PyTorch (which is run with $PYTHON, or python3)
  --no-baseline   do not time the hosts' default paths; parity is still checked against the CPU provider
  --profile       print each step of each case, with its time except through ONNX Runtime
  --slow          run the cases that need a GPU even on the reference device
  --assets FOLDER read the trained model and the photo from a folder that offline.js wrote
  --json PATH     where the report goes (default: conformance/results/latest.json)`;

const FLAG = { type: 'boolean', default: false } as const;
const OPTIONS = {
  help: FLAG,
  list: FLAG,
  test: FLAG,
  'no-peers': FLAG,
  'no-baseline': FLAG,
  profile: FLAG,
  slow: FLAG,
  assets: { type: 'string' },
  json: { type: 'string' },
} as const;

function casesMatching(patterns: readonly string[]): readonly Case[] {
  const expressions = patterns.map((pattern) => {
    let expression: RegExp;
    try {
      expression = new RegExp(pattern);
    } catch (error) {
      throw new UserError(messageOf(error));
    }
    if (CASES.some(({ name }) => expression.test(name))) return expression;
    throw new UserError(`No case matches '${pattern}'. --list prints their names.`);
  });
  return patterns.length === 0 ? CASES : CASES.filter(({ name }) => expressions.some((wanted) => wanted.test(name)));
}

runCommand(async () => {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  const cases = casesMatching(positionals);
  const names = cases.map(({ name }) => name);
  if (values.help || values.list) {
    console.log(values.help ? USAGE : names.join('\n'));
    return 0;
  }

  const device = chooseDevice();
  const machine = machineOf(device);
  console.log(`Device: ${machine.device}${device.noGpu ? ` (no GPU: ${device.noGpu})` : ''}`);
  console.log(`Host: ${machine.cpu}; Node ${machine.node}, tfjs ${machine.tfjs}, ONNX Runtime ${machine.onnxruntime}`);
  const context: Context = {
    onGpu: !device.noGpu,
    workloads: new Workloads(assetsFrom(values.assets)),
    baselines: new Baselines(),
    hostTimes: values['no-baseline'] ? 'none' : values.test ? 'quick' : 'all',
    profile: values.profile,
  };
  const path = values.json ? userPath(values.json) : join(PACKAGE, 'results/latest.json');
  const print = outcomePrinter(names);
  const soFar: Outcome[] = [];
  // The report is kept current, so a run that is killed leaves its own findings and not an earlier run's.
  const save = (): void => writeReport(path, device, { outcomes: soFar });
  save();

  const result = await runSuite(cases, {
    device,
    context,
    peers: !values.test && !values['no-peers'],
    slow: values.slow,
    say: (line) => console.log(`[${process.uptime().toFixed(0)} s] ${line}`),
    onOutcome(outcome) {
      print(outcome);
      soFar.push(outcome);
      save();
    },
  });

  writeReport(path, device, result);
  console.log(`\n${summaryOf(result.outcomes)}`);
  if (result.peer) console.log(`Peer: ${result.peer}`);
  console.log(`\nWrote ${path} after ${process.uptime().toFixed(0)} s\n${tallyOf(result.outcomes)}`);
  return result.outcomes.some(({ status }) => status === 'failed') ? 1 : 0;
});
