// Slow calls start a job on one of the addon's threads, and give its handle at once. No job keeps a process alive.

import type { Handle } from './cuda-handles.js';

/** A job goes on if its handle is collected. */
export type JobHandle<Result> = Handle<['job', Result]>;

export interface JobBindings {
  isJobDone(job: JobHandle<unknown>): boolean;
  /** Puts it ahead of the jobs that nobody waits for, which share a few of the threads. */
  hurryJob(job: JobHandle<unknown>): void;
  /** Hurries it, and blocks until it is done, but for at most 50 ms, so that a worker can be terminated meanwhile. */
  waitForJob(job: JobHandle<unknown>): void;
  /** A job that has not started never will, and a compilation stops early. Either is then done. */
  cancelJob(job: JobHandle<unknown>): void;
  /** Calls `listener` from the event loop once the job is done. A job takes one listener. */
  watchJob(job: JobHandle<unknown>, listener: () => void): void;
  /** Gives the result of a job that is done, once, or throws its error. */
  takeResult<Result>(job: JobHandle<Result>): Result;
}
