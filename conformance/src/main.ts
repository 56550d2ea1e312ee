import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { messageOf } from '@sinter/core';
import { assetsFrom } from './assets/assets.js';
import { Baselines } from './baselines/baselines.js';
import { Peers } from './baselines/peers.js';
import { savedPeers, savedTrafficPeers } from './baselines/saved-peers.js';
import { type Case, type Context, SECTIONS, type Section } from './cases/case.js';
import { CASES } from './cases/table.js';
import { Workloads } from './cases/workloads.js';
import { chooseDevice, runCommand, UserError } from './command.js';
import type { Outcome } from './outcome.js';
import { PACKAGE, userPath, writeAtomically } from './paths.js';
import { machineOf, readReport, writeReport } from './report/json.js';
import { pageOf } from './report/page.js';
import { slowdownsSince } from './report/slowdowns.js';
import { outcomePrinter, profileOf, summaryOf, tallyOf } from './report/text.js';
import { runSuite, type SuiteResult } from './suite.js';
import { DEFAULT_PASS_SECONDS } from './traffic/measurement.js';

const USAGE = `Usage: npm run conformance -- [OPTION]... [PATTERN]...

Runs each case on Sinter and on its host's default path. Patterns are regular expressions that choose cases by name.

  --list            print the cases' names
  --section NAME    choose a table of the report, which patterns then narrow: ${SECTIONS.join(', ')}
  --test            what suits CI: no PyTorch, no other back ends, and no large model on tfjs's cpu backend
  --quick           only check the benchmarks' parity: no tuning, few runs and no PyTorch
  --no-peers        do not time PyTorch (which is run with $PYTHON, or python3) or the hosts' other back ends
  --peer-times FILE take PyTorch's and the traffic peer's times from an earlier report of the same card
  --no-hosts        do not time the hosts' own back ends; parity is still checked against the CPU provider
  --jobs N          how many processes prepare benchmarks, and how many prepare PyTorch (default: one a core, on a GPU)
  --profile         write each case's steps, with their times and engines, to profiles/ beside the report
  --slow            run the cases that need a GPU even on the reference device
  --wait-for FILE   prepare the models, references and peers, and then measure nothing until this file exists
  --assets FOLDER   read the trained model and the photo from a folder that offline.js wrote
  --baseline FILE   fail if a case's ratio has fallen since that report by more than the noise
  --json PATH       where the report goes, with its page beside it (default: conformance/results/latest.json)

For the traffic section:
  --requests N      make only the first N requests of each case
  --peer-requests N time the CUDA provider on only the first N
  --pass-seconds N  cut a pass over the requests short after this long (default: ${DEFAULT_PASS_SECONDS})

For the traffic and language sections:
  --cpu-prof        write the CPU profiles of Sinter's processes to profiles/ beside the report`;

const FLAG = { type: 'boolean', default: false } as const;
const OPTIONS = {
  help: FLAG,
  list: FLAG,
  test: FLAG,
  'no-peers': FLAG,
  quick: FLAG,
  'no-hosts': FLAG,
  section: { type: 'string', multiple: true },
  'peer-times': { type: 'string' },
  jobs: { type: 'string' },
  profile: FLAG,
  slow: FLAG,
  'wait-for': { type: 'string' },
  assets: { type: 'string' },
  baseline: { type: 'string' },
  json: { type: 'string' },
  requests: { type: 'string' },
  'peer-requests': { type: 'string' },
  'pass-seconds': { type: 'string' },
  'cpu-prof': FLAG,
} as const;

function casesMatching(patterns: readonly string[], named: readonly string[] = []): readonly Case[] {
  // The first release called it `held-out`.
  const sections = named.map((section) => (section === 'held-out' ? 'other-models' : section));
  const unknown = sections.find((section) => !SECTIONS.includes(section as Section));
  if (unknown !== undefined)
    throw new UserError(`There is no section '${unknown}'. There are: ${SECTIONS.join(', ')}.`);
  const inSections = CASES.filter(({ section }) => sections.length === 0 || sections.includes(section ?? ''));
  const expressions = patterns.map((pattern) => {
    let expression: RegExp;
    try {
      expression = new RegExp(pattern);
    } catch (error) {
      throw new UserError(messageOf(error));
    }
    if (inSections.some(({ name }) => expression.test(name))) return expression;
    throw new UserError(`No case matches '${pattern}'. --list prints their names.`);
  });
  const chosen = inSections.filter(
    ({ name }) => patterns.length === 0 || expressions.some((wanted) => wanted.test(name)),
  );
  return CASES.filter((row) => chosen.some(({ name, twin }) => name === row.name || twin === row.name));
}

/** More processes than this would fill a GPU with their contexts. */
const MAX_JOBS = 20;

function countFrom(option: string, given: string | undefined): number | undefined {
  if (given === undefined) return undefined;
  if (/^[1-9]\d*$/.test(given)) return Number(given);
  throw new UserError(`--${option} takes a whole number, one or more, not '${given}'.`);
}

const say = (line: string): void => console.log(`[${process.uptime().toFixed(0)} s] ${line}`);

async function waitFor(file: string | undefined): Promise<void> {
  if (file === undefined) return;
  say(`Waiting for ${file}`);
  while (!existsSync(userPath(file))) await sleep(100);
}

runCommand(async () => {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  const cases = casesMatching(positionals, values.section);
  const names = cases.map(({ name }) => name);
  if (values.help || values.list) {
    console.log(values.help ? USAGE : names.join('\n'));
    return 0;
  }

  const baseline = values.baseline === undefined ? undefined : readReport(userPath(values.baseline));
  const device = chooseDevice();
  const machine = machineOf(device);
  console.log(`Device: ${machine.device}${device.noGpu ? ` (no GPU: ${device.noGpu})` : ''}`);
  console.log(`Host: ${machine.cpu}; Node ${machine.node}, tfjs ${machine.tfjs}, ONNX Runtime ${machine.onnxruntime}`);
  const wantsPeers = !values.test && !values.quick && !values['no-peers'];
  const earlier = values['peer-times'] ? readReport(userPath(values['peer-times'])) : undefined;
  const path = values.json ? userPath(values.json) : join(PACKAGE, 'results/latest.json');
  const profiles = join(dirname(path), 'profiles');
  const context: Context = {
    onGpu: !device.noGpu,
    workloads: new Workloads(assetsFrom(values.assets)),
    baselines: new Baselines(),
    hostTimes: values['no-hosts'] ? 'none' : values.test ? 'quick' : 'all',
    profile: values.profile,
    quick: values.quick,
    timesPeers: wantsPeers && !values['no-hosts'] && !earlier,
    inProcess: values.test,
    cpuProfiles: values['cpu-prof'] ? profiles : undefined,
    traffic: {
      requests: countFrom('requests', values.requests),
      peerRequests: countFrom('peer-requests', values['peer-requests']),
      passSeconds: countFrom('pass-seconds', values['pass-seconds']),
      realGraphs: values.slow,
      savedPeers: earlier && savedTrafficPeers(earlier),
    },
  };
  const jobs = countFrom('jobs', values.jobs) ?? (context.onGpu ? Math.min(availableParallelism(), MAX_JOBS) : 1);
  const saved = earlier && savedPeers(earlier, machine.device);
  const print = outcomePrinter(names, context.onGpu || !values.test);
  const soFar: Outcome[] = [];
  // The report is kept current, so a run that is killed leaves its own findings and not an earlier run's.
  const pagePath = `${path.replace(/\.json$/, '')}.html`;
  const save = (result: SuiteResult): void => writeAtomically(pagePath, pageOf([writeReport(path, device, result)]));
  save({ outcomes: soFar });

  const result = await runSuite(cases, {
    device,
    context,
    peers: saved || (wantsPeers ? new Peers(jobs) : undefined),
    jobs,
    slow: values.slow,
    say,
    whenPrepared: () => waitFor(values['wait-for']),
    onOutcome(outcome) {
      print(outcome);
      const tables = [outcome.profile, outcome.steps && profileOf(outcome.steps)].filter(Boolean);
      if (tables.length > 0) writeAtomically(join(profiles, `${outcome.name}.txt`), tables.join('\n'));
      soFar.push(outcome);
      save({ outcomes: soFar });
    },
  });

  save(result);
  console.log(`\n${summaryOf(result.outcomes)}`);
  if (result.peer) console.log(`Peer: ${result.peer}`);
  console.log(`\nWrote ${path} and its page after ${process.uptime().toFixed(0)} s\n${tallyOf(result.outcomes)}`);
  const slowdowns = baseline ? slowdownsSince(baseline.cases, result.outcomes) : [];
  if (baseline) console.log(slowdowns.join('\n') || `No case is slower than in the baseline of ${baseline.date}`);
  return slowdowns.length > 0 || result.outcomes.some(({ status }) => status === 'failed') ? 1 : 0;
});
