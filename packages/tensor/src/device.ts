import type { StepReport } from '@sinter/core';
import {
  configure as configureRuntime,
  findRuntime,
  type Profile,
  type Runtime,
  type RuntimeStats,
  referenceRuntime,
  type SettingChanges,
  type Settings,
} from '@sinter/runtime';
import { scope } from './scope.js';

/** Where new tensors are made. */
export const currentRuntime = (): Runtime => findRuntime() ?? referenceRuntime();

/** The device that new tensors are made on. */
export interface DeviceInfo {
  /** `cpu` is the reference device: plain TypeScript, exact and slow. */
  readonly kind: 'cpu' | 'cuda';
  /** The hardware and the libraries' versions, for people. */
  readonly description: string;
}

/** Describes the device that new tensors are made on, and opens it if it is not open yet. */
export function device(): DeviceInfo {
  const { kind, description } = currentRuntime().device;
  return { kind, description };
}

/**
 * Changes settings for the whole process, and returns them all. Tensors stay on the device where they were made.
 *
 * @example
 * sn.configure({ precision: 'fp16' });
 */
export const configure = (changes?: SettingChanges): Settings => configureRuntime(changes);

/** Sends all recorded work, and blocks until the device has done it. End a timing with this. */
export const synchronize = (): void => currentRuntime().synchronize();

/** Counts of programs, fallbacks and memory on the current device, over every frontend in the process. */
export const stats = (): RuntimeStats => currentRuntime().stats();

/** Calls `work` in a scope, computes the tensors that it returns, frees them, and says what ran each step. */
export const explain = (work: () => unknown): StepReport[] => scope(() => currentRuntime().explain(() => scope(work)));

/**
 * As `explain`, with each step's time, its rates against the device's measured peak, and advice.
 *
 * @example
 * console.log(sn.profile(() => model.forward(x)));
 */
export const profile = (work: () => unknown): Profile => scope(() => currentRuntime().profile(() => scope(work)));
