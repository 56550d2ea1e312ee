import { invalid } from '@sinter/core';

/** Node's timers take a longer delay for none at all. */
export const LONGEST_DELAY_MS = 2 ** 31 - 1;

const shown = (given: unknown): string => (typeof given === 'string' ? `'${given}'` : String(given));

/** Rejects an unknown option, which is most likely a misspelt one. */
export function checkNames<Options extends object>(op: string, options: Options, names: (keyof Options)[]): void {
  if (typeof options !== 'object' || options === null) {
    invalid(op, `the options must be an object with any of ${names.join(', ')}, not ${shown(options)}`);
  }
  const unknown = Object.keys(options).find((name) => !names.includes(name as keyof Options));
  if (unknown !== undefined) invalid(op, `there is no option '${unknown}'; the options are ${names.join(', ')}`);
}

export function checkWhole(op: string, name: string, given: unknown, least: number, most = Infinity): number {
  if (typeof given === 'number' && Number.isSafeInteger(given) && given >= least && given <= most) return given;
  const range = most === Infinity ? `${least} or more` : `from ${least} to ${most}`;
  return invalid(op, `${name} must be a whole number, ${range}, not ${shown(given)}`);
}
