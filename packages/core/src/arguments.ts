// Checks on what users pass, whose types JavaScript does not enforce.

import { invalid } from './errors.js';

/** Names a wrong argument in an error. */
export function kindOf(given: unknown): string {
  if (given === null || given === undefined) return String(given);
  const name = typeof given === 'object' ? given.constructor?.name || 'Object' : typeof given;
  return `${/^[aeio]/i.test(name) ? 'an' : 'a'} ${name}`;
}

const MAX_QUOTED_ITEMS = 64;

/** A wrong argument as it was written, if it is a constant or arrays of them, and otherwise its kind. */
export function quoted(given: unknown, levels = 2): string {
  if (typeof given === 'string') return `'${given}'`;
  if (typeof given === 'bigint') return `${given}n`;
  if (Array.isArray(given) && given.length > MAX_QUOTED_ITEMS) return `an array of ${given.length}`;
  if (Array.isArray(given) && levels > 0) return `[${given.map((item) => quoted(item, levels - 1))}]`;
  return typeof given === 'object' || typeof given === 'function' ? kindOf(given) : String(given);
}

/** Rejects unknown options, because a misspelt one would otherwise give a wrong result without a word. */
export function checkOptions<Options extends object>(
  op: string,
  options: Options,
  names: readonly (keyof Options)[],
): void {
  const listed = (): string => names.join(', ');
  if (typeof options !== 'object' || options === null || Array.isArray(options) || 'dispose' in options) {
    invalid(op, `the options must be an object with any of ${listed()}, not ${kindOf(options)}`);
  }
  for (const name of Object.keys(options) as (keyof Options & string)[]) {
    if (!names.includes(name)) invalid(op, `there is no option '${name}'; the options are ${listed()}`);
    if (options[name] === null) invalid(op, `${name} cannot be null; leave it out`);
  }
}
