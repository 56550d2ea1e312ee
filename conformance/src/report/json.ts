import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism, cpus } from 'node:os';
import { messageOf } from '@sinter/core';
import { type ChosenDevice, UserError } from '../command.js';
import type { Outcome } from '../outcome.js';
import { writeAtomically } from '../paths.js';
import type { SuiteResult } from '../suite.js';

const versionOf = (name: string): string => createRequire(import.meta.url)(`${name}/package.json`).version;

export function machineOf({ runtime, noGpu }: ChosenDevice) {
  return {
    device: runtime.device.description,
    noGpu,
    cpu: `${cpus()[0]?.model ?? 'unknown'}, ${availableParallelism()} cores`,
    node: process.version,
    tfjs: versionOf('@tensorflow/tfjs'),
    onnxruntime: versionOf('onnxruntime-node'),
  };
}

/** JSON has no NaN, and `null` would read as "not measured". */
const keepNonFinite = (_key: string, value: unknown): unknown =>
  typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;

export interface Report {
  readonly date: string;
  readonly arguments: readonly string[];
  readonly machine: ReturnType<typeof machineOf> & { readonly peer?: string };
  readonly cases: readonly Outcome[];
}

export function writeReport(path: string, device: ChosenDevice, { outcomes, peer }: SuiteResult): Report {
  const report = {
    date: new Date().toISOString(),
    arguments: process.argv.slice(2),
    machine: { ...machineOf(device), peer },
    cases: outcomes.map(({ steps: _, profile: __, ...outcome }) => outcome),
  };
  writeAtomically(path, `${JSON.stringify(report, keepNonFinite, 2)}\n`);
  return report;
}

const TEXTS = new Set(['name', 'reason', 'missing']);

const restoreNonFinite = (key: string, value: unknown): unknown =>
  typeof value === 'string' && !TEXTS.has(key) && /^(NaN|-?Infinity)$/.test(value) ? Number(value) : value;

/** A type's name, a list of one form, or an object's fields. Any field may be absent. */
type Form = 'number' | 'string' | readonly [Form] | { readonly [field: string]: Form };

const NUMBER = 'number';
const TIMING: Form = { median: NUMBER, fastest: NUMBER, slowest: NUMBER, quartiles: [NUMBER] };

const FIGURES: Form = [{ value: NUMBER, goal: { value: NUMBER } }];
const STALLS: Form = [{ milliseconds: NUMBER }];
const TRACE: Form = {
  ...{ times: [NUMBER], repeated: [NUMBER], shapes: ['string'], error: NUMBER },
  stalls: { untilFirstResult: STALLS, afterwards: STALLS },
};

/** The fields that are computed with. The others are only shown. */
const OUTCOME: Form = {
  ...{ name: 'string', error: NUMBER, tolerance: NUMBER, speedUp: NUMBER, peakBytes: NUMBER, notes: ['string'] },
  time: TIMING,
  host: { milliseconds: NUMBER },
  goal: { ratio: NUMBER },
  rate: { reached: NUMBER, peak: NUMBER },
  against: { milliseconds: NUMBER, ratio: NUMBER, noise: NUMBER },
  peers: [{ name: 'string', time: TIMING, error: NUMBER, peakBytes: NUMBER }],
  traffic: { figures: FIGURES, peer: { firstResult: NUMBER, trace: TRACE } },
  language: { figures: FIGURES, peers: [{ name: 'string', length: NUMBER, time: TIMING }] },
};
const REPORT: Form = { date: 'string', arguments: ['string'], machine: { device: 'string' }, cases: [OUTCOME] };

function fits(given: unknown, form: Form): boolean {
  if (typeof form === 'string') return typeof given === form;
  if (Array.isArray(form)) return Array.isArray(given) && given.every((item) => fits(item, form[0]));
  if (typeof given !== 'object' || given === null) return false;
  const fields = given as Record<string, unknown>;
  return Object.entries(form).every(([field, its]) => fields[field] === undefined || fits(fields[field], its));
}

const isWhole = ({ name, status, tolerance }: Outcome): boolean => Boolean(name && status && tolerance);

/** Reports of the first release have `rivals` for `peers`. */
const withCurrentNames = (outcome: Outcome & { readonly rivals?: Outcome['peers'] }): Outcome =>
  outcome?.rivals ? { ...outcome, peers: outcome.rivals } : outcome;

export function readReport(path: string): Report {
  let report: Partial<Report>;
  try {
    report = JSON.parse(readFileSync(path, 'utf8').replace(/^\uFEFF/, ''), restoreNonFinite);
  } catch (error) {
    throw new UserError(`Cannot read the report ${path}: ${messageOf(error)}`);
  }
  if (Array.isArray(report?.cases)) report = { ...report, cases: report.cases.map(withCurrentNames) };
  if (fits(report, REPORT) && report.machine?.device && report.cases?.every(isWhole)) return report as Report;
  throw new UserError(`${path} is not a report that npm run conformance wrote.`);
}
