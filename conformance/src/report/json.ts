import { createRequire } from 'node:module';
import { availableParallelism, cpus } from 'node:os';
import type { ChosenDevice } from '../command.js';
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

export function writeReport(path: string, device: ChosenDevice, { outcomes, peer }: SuiteResult): void {
  const report = {
    date: new Date().toISOString(),
    arguments: process.argv.slice(2),
    machine: { ...machineOf(device), peer },
    cases: outcomes,
  };
  writeAtomically(path, `${JSON.stringify(report, keepNonFinite, 2)}\n`);
}
