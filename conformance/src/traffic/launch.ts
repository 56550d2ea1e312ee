import { inNewProcess, withEmptyCacheFolder } from '../new-process.js';
import type { Job, Trace } from './job.js';
import { traceOf } from './trace.js';

const CHILD = new URL('./child.js', import.meta.url);

/** How long a process may take besides its two passes. */
const PATIENCE_MILLISECONDS = 180_000;

/** Runs a job in a new process. With a folder, each of its threads writes a CPU profile there. */
export type Launch = (job: Job, cpuProfiles?: string) => Promise<Trace>;

/** The processes that `use` launches share caches that start empty. */
export const withEmptyCaches = <Result>(use: (launch: Launch) => Promise<Result>): Promise<Result> =>
  withEmptyCacheFolder((env) =>
    use((job, cpuProfiles) => {
      if (job.inProcess) return traceOf(job);
      return inNewProcess<Trace>(CHILD, job, { env, cpuProfiles, timeout: 2 * job.budget + PATIENCE_MILLISECONDS });
    }),
  );
