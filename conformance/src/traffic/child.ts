// A process that serves one job's requests, and sends back its trace or its error.

import type { Job } from './job.js';
import { traceOf } from './trace.js';

process.once('message', async (job: Job) => {
  const answer = await traceOf(job).catch((error: unknown) => (error instanceof Error ? error : new Error(`${error}`)));
  process.send?.(answer, () => process.exit());
});
