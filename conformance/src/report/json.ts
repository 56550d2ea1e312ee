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
    cases: outcomes.map(({ steps: _, ...outcome }) => outcome),
  };
  writeAtomically(path, `${JSON.stringify(report, keepNonFinite, 2)}\n`);
  return report;
}

const TEXTS = new Set(['name', 'reason', 'missing']);

const restoreNonFinite = (key: string, value: unknown): unknown =>
  typeof value === 'string' && !TEXTS.has(key) && /^(NaN|-?Infinity)$/.test(value) ? Number(value) : value;

const isOutcome = (entry: Partial<Outcome> | null): boolean =>
  typeof entry?.name === 'string' && ['passed', 'failed', 'skipped'].includes(String(entry.status));

export function readReport(path: string): Report {
  let report: Partial<Report> | null;
  try {
    report = JSON.parse(readFileSync(path, 'utf8').replace(/^\uFEFF/, ''), restoreNonFinite);
  } catch (error) {
    throw new UserError(`Cannot read the report ${path}: ${messageOf(error)}`);
  }
  const { date, machine, cases } = report ?? {};
  if (
    typeof date === 'string' &&
    typeof machine?.device === 'string' &&
    Array.isArray(cases) &&
    cases.every(isOutcome)
  ) {
    return report as Report;
  }
  throw new UserError(`${path} is not a report that npm run conformance wrote.`);
}
