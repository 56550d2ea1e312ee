import { SinterError } from '@sinter/core';
import {
  configure as configureRuntime,
  findRuntime,
  type Profile,
  type RuntimeStats,
  type SettingChanges,
  type Settings,
  settingsWith,
} from '@sinter/runtime';
import { getBackend, Tensor } from '@tensorflow/tfjs-core';
import { activeBackend, startedBackend } from './registration.js';

/** Only tensors and lists of them: `fit` gives a history, through which the whole model can be reached. */
function disposeOfTensors(results: unknown): void {
  for (const result of [results].flat()) if (result instanceof Tensor) result.dispose();
}

/** Changes Sinter's settings for the whole process, and returns them all. Choose the device before the first tensor. */
export function configure(changes: SettingChanges = {}): Settings {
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
 * The work may be asynchronous, as `fit` is: then await the result.
 */
export function warmup(work: () => Promise<unknown>): Promise<void>;
export function warmup(work: () => unknown): void;
export function warmup(work: () => unknown): Promise<void> | void {
  const backend = activeBackend();
  const results = backend ? backend.runtime.warmup(work) : work();
  return results instanceof Promise ? results.then(disposeOfTensors) : disposeOfTensors(results);
}

/**
 * Calls `work` as `warmup` does, and gives each step's time, its rates against the GPU's measured peak, and advice.
 *
 * @example
 * console.log(profile(() => model.predict(x)));
 */
export function profile(work: () => Promise<unknown>): Promise<Profile>;
export function profile(work: () => unknown): Profile;
export function profile(work: () => unknown): Profile | Promise<Profile> {
  const runtime = activeBackend()?.runtime;
  if (!runtime) throw new SinterError('UNSUPPORTED', `profile: the backend is '${getBackend()}', not Sinter`);
  let results: unknown;
  const report: Profile | Promise<Profile> = runtime.profile(() => {
    results = work();
    return results;
  });
  if (!(results instanceof Promise)) disposeOfTensors(results);
  else return Promise.all([report, results.then(disposeOfTensors)]).then(([settled]) => settled);
  return report;
}

/** Sends all recorded work to the GPU, and blocks until it is done. End a timing with it. */
export function synchronize(): void {
  startedBackend()?.runtime.synchronize();
}

/** Counts of programs and of kernels that ran on the host, and device memory. Undefined when there is no device. */
export function stats(): RuntimeStats | undefined {
  return (startedBackend()?.runtime ?? findRuntime())?.stats();
}
