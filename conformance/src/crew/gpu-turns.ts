// Tuning is mostly the host's work, so processes do it side by side. They take turns only while the GPU runs.

import { readlinkSync, rmSync, symlinkSync } from 'node:fs';
import type { Device } from '@sinter/core';

/** The calls of the CUDA device's addon that are wrapped. */
type Calls = Record<'run' | 'timeReplay', (...args: unknown[]) => unknown>;

const POLL_MILLISECONDS = 0.3;
const nap = new Int32Array(new SharedArrayBuffer(4));

/** Calls `work` while no other process that uses the file `lock` does. The lock is a link to its holder's id. */
export function inTurn<Result>(lock: string, work: () => Result): Result {
  for (;;) {
    try {
      symlinkSync(String(process.pid), lock);
      break;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
      Atomics.wait(nap, 0, 0, POLL_MILLISECONDS);
    }
  }
  try {
    return work();
  } finally {
    rmSync(lock);
  }
}

/** Ends the turn of a process that has died, if it had one. */
export function endTurnOf(pid: number | undefined, lock: string): void {
  try {
    if (readlinkSync(lock) === String(pid)) rmSync(lock);
  } catch {
    // Nobody has a turn.
  }
}

/** While `work` lasts, each launch and each timing has the GPU to itself. */
export async function takingTurns(device: Device, lock: string, work: () => Promise<void>): Promise<void> {
  if (device.kind !== 'cuda') return work();
  const { addon } = (device as Device & { context: { gpu: { addon: Calls } } }).context.gpu;
  const { run, timeReplay } = addon;
  const alone =
    <Args extends unknown[], Result>(call: (...args: Args) => Result) =>
    (...args: Args): Result =>
      inTurn(lock, () => {
        const result = call(...args);
        device.synchronize();
        return result;
      });
  Object.assign(addon, { run: alone(run), timeReplay: alone(timeReplay) });
  try {
    await work();
  } finally {
    Object.assign(addon, { run, timeReplay });
  }
}
