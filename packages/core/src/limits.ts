// Bounds on what JavaScript builds piece by piece. Far beyond them it would run out of memory, or seem to hang.

import { SinterError } from './errors.js';

const LIMITS = {
  /** Each is recorded and compiled on its own, as the time steps of a recurrent layer are. */
  steps: 2 ** 16,
  /** Tensors that one op gives. */
  parts: 2 ** 20,
  /** Numbers in a list or a table that is made on the host. */
  numbers: 2 ** 24,
};

/** Gives `count`, unless it is more than an op may ask for. */
export function withinLimit(op: string, count: number, unit: keyof typeof LIMITS): number {
  if (count <= LIMITS[unit] || Number.isNaN(count)) return count;
  throw new SinterError('UNSUPPORTED', `${op}: ${count} ${unit} are too many, as the limit is ${LIMITS[unit]}`);
}
