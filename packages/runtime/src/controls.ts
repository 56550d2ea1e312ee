// The controls that every frontend exports as they are.

import type { MemoryReport } from '@sinter/core';
import { findRuntime, openRuntimes, referenceRuntime } from './runtimes.js';

/** The memory of the device that the settings name, over every frontend. Work that is only recorded is not counted. */
export const memory = (): MemoryReport => (findRuntime() ?? referenceRuntime()).memory();

/** Gives the driver back all the memory that no tensor needs, on every open device. It waits for queued work. */
export function trim(): void {
  for (const runtime of openRuntimes()) runtime.trim();
}

/** Starts `memory().peak` again from what is in use now. */
export function resetPeakMemory(): void {
  for (const runtime of openRuntimes()) runtime.resetPeak();
}
