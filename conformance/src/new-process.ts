// Runs a job in a new process, with caches that start empty.

import { fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { configure } from '@sinter/runtime';
import type { Choices } from './cases/case.js';

const MAX_COMPLAINT_LENGTH = 2000;

/** What every process may say besides its own findings. Its warnings and a bad ending are added to them. */
export interface Remarks {
  readonly notes?: readonly string[];
  readonly problems?: readonly string[];
}

interface ProcessOptions {
  readonly env?: NodeJS.ProcessEnv;
  /** In milliseconds. */
  readonly timeout: number;
  /** Each of its threads writes a CPU profile in this folder. */
  readonly cpuProfiles?: string;
}

export const cpuProfilesOf = (name: string, { cpuProfiles }: Choices): string | undefined =>
  cpuProfiles && join(cpuProfiles, name);

/** `script` calls `answerWith`. */
export async function inNewProcess<Answer extends Remarks>(
  script: URL,
  job: object,
  { env, timeout, cpuProfiles }: ProcessOptions,
): Promise<Answer> {
  const child = fork(script, {
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    execArgv: ['--expose-gc', ...(cpuProfiles ? ['--cpu-prof', `--cpu-prof-dir=${cpuProfiles}`] : [])],
    env: { ...process.env, ...env },
    timeout,
    killSignal: 'SIGKILL',
  });
  let complaints = '';
  let answer: Answer | Error | undefined;
  child.stderr?.on('data', (words) => {
    complaints = (complaints + words).slice(-MAX_COMPLAINT_LENGTH);
  });
  child.on('message', (message) => {
    answer = message as typeof answer;
  });
  child.send(job, () => {});
  const ending = await new Promise((resolve) => {
    child.on('error', resolve).on('close', (status, signal) => resolve(signal ?? status));
  });
  const crash = `the process ended with ${ending}: ${complaints.trim()}`;
  if (answer === undefined) throw new Error(crash);
  if (answer instanceof Error) throw answer;
  const warnings = complaints.split('\n').filter((line) => line.includes('Warning: '));
  const { notes = [], problems = [] } = answer;
  return { ...answer, notes: [...notes, ...warnings], problems: ending === 0 ? problems : [...problems, crash] };
}

/** Gives `use` the environment of processes that share caches that start empty: Sinter's and the driver's. */
export async function withEmptyCacheFolder<Result>(use: (env: NodeJS.ProcessEnv) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-caches-'));
  const { device, precision } = configure();
  try {
    return await use({
      SINTER_CACHE_DIR: join(folder, 'sinter'),
      CUDA_CACHE_PATH: join(folder, 'driver'),
      // Under `auto`, a process that could not open the GPU would time its host's CPU path.
      SINTER_DEVICE: device === 'auto' ? 'cuda' : device,
      SINTER_PRECISION: precision,
    });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
