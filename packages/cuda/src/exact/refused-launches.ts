// A library may accept a plan and then refuse to launch it. The run goes on from that step, on the next candidate.

import { type Program, SinterError } from '@sinter/core';
import { giveWay } from '../candidates/exclusions.js';
import type { Resources } from '../device-context.js';
import { type Launch, PackedLaunches } from '../launches.js';
import type { Chosen } from '../tuning/chooser.js';

/** A run whose launches are queued one by one. The slots after the program's buffers are its steps' scratch. */
export interface DirectRun {
  readonly program: Program;
  readonly addresses: Float64Array;
  readonly launches: readonly Launch[];
  readonly chosen: readonly Chosen[];
  /** Chooses for a step again. */
  choose(step: number): Chosen;
  launchesOf(step: number, chosen: Chosen): Launch[];
}

function replacementFor(run: DirectRun, step: number): Chosen | undefined {
  try {
    return run.choose(step);
  } catch (error) {
    if (error instanceof SinterError && ['UNSUPPORTED', 'INVALID_SETTING'].includes(error.code)) return undefined;
    throw error;
  }
}

/**
 * Queues the rest of a run that `error` has stopped, and gives the choices that did it. Starting again would be wrong,
 * since earlier steps may have worked in place. It gives nothing unless a library refused, and something can replace it.
 */
export function resumeRun(resources: Resources, run: DirectRun, error: unknown): readonly Chosen[] | undefined {
  const { gpu, pool } = resources;
  const at = (error as { cause?: { launch?: number } }).cause?.launch ?? -1;
  const refused: Launch | undefined = run.launches[at];
  if (!refused || refused.grid) return undefined;
  const slot = refused.slots[refused.slots.length - 1];
  const step = slot - run.program.buffers.length;
  const { name, kernels, callAt = 0 } = run.chosen[step].candidate;
  gpu.leftOut.add(name);
  const next = replacementFor(run, step);
  // More scratch in the arena could move it, with all that the run has computed.
  const loan = next && pool.lend(next.candidate.scratch);
  if (!next || !loan) {
    if (!next) gpu.leftOut.delete(name);
    return undefined;
  }
  const launches = [...run.launchesOf(step, next), ...run.launches.slice(at + 1 + kernels.length - callAt)];
  const chosen = run.chosen.with(step, next);
  try {
    giveWay(gpu, name, error);
    run.addresses[slot] = loan.address;
    new PackedLaunches(gpu, launches).run(run.addresses);
    return chosen;
  } catch (another) {
    pool.endLoan(loan);
    return resumeRun(resources, { ...run, launches, chosen }, another);
  } finally {
    pool.endLoan(loan);
  }
}
