import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Jobs } from './stock-tfjs-worker.js';

export type ResultOf<Job extends keyof Jobs> = Awaited<ReturnType<Jobs[Job]>>;

/** Runs a job on tfjs's cpu backend, in a worker where Sinter was never imported and so has replaced nothing. */
export async function onStockTfjs<Job extends keyof Jobs>(
  job: Job,
  ...given: Parameters<Jobs[Job]>
): Promise<ResultOf<Job>> {
  const worker = new Worker(new URL('./stock-tfjs-worker.js', import.meta.url), { workerData: { job, given } });
  const [result] = await once(worker, 'message');
  return result;
}
