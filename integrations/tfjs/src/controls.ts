import { SinterError } from '@sinter/core';
import {
  configure as configureRuntime,
  findRuntime,
  type RuntimeStats,
  type Settings,
  settingsWith,
} from '@sinter/runtime';
import { dispose, type TensorContainer } from '@tensorflow/tfjs-core';
import { activeBackend, startedBackend } from './registration.js';

/** Changes Sinter's settings for the whole process, and returns them all. Choose the device before the first tensor. */
export function configure(changes: Partial<Settings> = {}): Settings {
  const backend = startedBackend();
  if (backend && changes.device !== undefined && findRuntime(settingsWith(changes)) !== backend.runtime) {
    const problem = `the backend has started on ${backend.runtime.device.description}`;
    throw new SinterError('INVALID_SETTING', `device must be set before the first tensor is made: ${problem}`);
  }
  return configureRuntime(changes);
}

/**
 * Calls `work`, and does now all the compiling and tuning that repeating it would bring about. Only results that
 * outlive a `tidy`, or `work` itself, are computed: dispose of them afterwards, or return them and they are disposed.
 */
export function warmup(work: () => unknown): void {
  let results: unknown;
  const run = (): void => {
    results = work();
  };
  const backend = activeBackend();
  if (backend) backend.runtime.warmup(run);
  else run();
  if (results instanceof Promise) throw new SinterError('INVALID_ARGUMENT', 'warmup: the work must be synchronous');
  dispose(results as TensorContainer);
}

/** Sends all recorded work to the GPU, and blocks until it is done. End a timing with it. */
export function synchronize(): void {
  startedBackend()?.runtime.synchronize();
}

/** Counts of programs and of kernels that ran on the host, and device memory. Undefined when there is no device. */
export function stats(): RuntimeStats | undefined {
  return (startedBackend()?.runtime ?? findRuntime())?.stats();
}
