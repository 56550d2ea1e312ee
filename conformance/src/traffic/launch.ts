import { fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { configure } from '@sinter/runtime';
import type { Job, Trace } from './job.js';
import { traceOf } from './trace.js';

/** How long a process may take besides its two passes. */
const PATIENCE_MILLISECONDS = 180_000;
const MAX_COMPLAINT_LENGTH = 2000;

/** Runs a job in a new process. With a folder, each of its threads writes a CPU profile there. */
export type Launch = (job: Job, cpuProfiles?: string) => Promise<Trace>;

async function launch(job: Job, env: NodeJS.ProcessEnv, cpuProfiles?: string): Promise<Trace> {
  const child = fork(new URL('./child.js', import.meta.url), {
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    execArgv: ['--expose-gc', ...(cpuProfiles ? ['--cpu-prof', `--cpu-prof-dir=${cpuProfiles}`] : [])],
    env: { ...process.env, ...env },
    timeout: 2 * job.budget + PATIENCE_MILLISECONDS,
    killSignal: 'SIGKILL',
  });
  let complaints = '';
  let answer: Trace | Error | undefined;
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

/** The processes that `use` launches share caches that start empty: Sinter's and the driver's. */
export async function withEmptyCaches<Result>(use: (launch: Launch) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-traffic-'));
  const { device, precision } = configure();
  const env = {
    SINTER_CACHE_DIR: join(folder, 'sinter'),
    CUDA_CACHE_PATH: join(folder, 'driver'),
    // Under `auto`, a process that could not open the GPU would time its host's CPU path.
    SINTER_DEVICE: device === 'auto' ? 'cuda' : device,
    SINTER_PRECISION: precision,
  };
  try {
    return await use((job, cpuProfiles) => (job.inProcess ? traceOf(job) : launch(job, env, cpuProfiles)));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
