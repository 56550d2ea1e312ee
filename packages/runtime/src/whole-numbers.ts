import { invalid, quoted } from '@sinter/core';

/** Node's timers take a longer delay for none at all. */
export const LONGEST_DELAY_MS = 2 ** 31 - 1;

export function checkWhole(op: string, name: string, given: unknown, least: number, most = Infinity): number {
  if (typeof given === 'number' && Number.isSafeInteger(given) && given >= least && given <= most) return given;
  const range = most === Infinity ? `${least} or more` : `from ${least} to ${most}`;
  return invalid(op, `${name} must be a whole number, ${range}, not ${quoted(given)}`);
}
