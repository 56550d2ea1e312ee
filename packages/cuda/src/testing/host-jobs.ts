import { compileForHost } from './host-compiler.js';

const nap = new Int32Array(new SharedArrayBuffer(4));

export function sleepUntil(time) {
  while (performance.now() < time) Atomics.wait(nap, 0, 0, time - performance.now());
}

/**
 * The host addon's jobs. Each is done `latency` milliseconds after it starts, and does its work only then. The host's
 * compiler is slow to start, so compilations also wait for each other, until something waits or time passes.
 */
export function hostJobs(latency, counts) {
  const compilations = new Set();

  function settle(job, work) {
    try {
      job.outcome = { result: work() };
    } catch (error) {
      job.outcome = { error };
    }
  }

  function compileAll() {
    const jobs = [...compilations];
    if (jobs.length === 0) return;
    compilations.clear();
    counts.compiled += jobs.length;
    const all = {};
    settle(all, () => compileForHost(jobs.map(({ source }) => source)));
    const { result, error } = all.outcome;
    for (const [i, job] of jobs.entries())
      job.work = () => (error ? error.message : Buffer.from(JSON.stringify(result[i])));
  }

  function isJobDone(job) {
    if (job.outcome || performance.now() < job.dueAt) return Boolean(job.outcome);
    if (!job.work && job.hurried) compileAll();
    if (job.work) settle(job, job.work);
    return Boolean(job.outcome);
  }

  function hurryJob(job) {
    job.hurried = true;
  }

  function waitForJob(job) {
    hurryJob(job);
    if (!job.outcome) sleepUntil(job.dueAt);
    isJobDone(job);
  }

  const start = (work) => ({ work, dueAt: performance.now() + latency });

  return {
    start,
    passTime: compileAll,
    bindings: {
      isJobDone,
      hurryJob,
      waitForJob,
      compile(source) {
        const job = { ...start(), source };
        compilations.add(job);
        return job;
      },
      cancelJob(job) {
        counts.cancelled++;
        compilations.delete(job);
        job.outcome ??= { error: new Error('the job was cancelled') };
      },
      watchJob(job, listener) {
        const hear = () => {
          waitForJob(job);
          listener();
        };
        setTimeout(hear, Math.max(0, job.dueAt - performance.now())).unref();
      },
      takeResult({ outcome }) {
        if (outcome.error) throw outcome.error;
        return outcome.result;
      },
    },
  };
}
