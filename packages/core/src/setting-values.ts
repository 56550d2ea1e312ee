// Reading what users give for a setting. Letter case and spaces do not matter, since any value may come from a variable.

import { SinterError } from './errors.js';

/** The values that one setting takes. */
export interface Grammar<Value> {
  /** Completes "it must be …". */
  readonly expects: string;
  /** Gives nothing for a wrong value. */
  parse(given: unknown): Value | undefined;
}

/** A value as it is compared: in lower case, without spaces. Only strings, numbers and booleans have such a form. */
export const wordOf = (given: unknown): string =>
  ['string', 'number', 'boolean'].includes(typeof given) ? String(given).replace(/\s/g, '').toLowerCase() : '';

export function oneOf<const Word extends string>(words: readonly Word[]): Grammar<Word> {
  const loosely = (given: unknown): string => wordOf(given).replace(/[-_]/g, '');
  return {
    expects: `one of ${words.join(', ')}`,
    parse: (given) => words.find((word) => loosely(word) === loosely(given)),
  };
}

/** Those of `known` that a list, or a text such as `a,b`, names. Nothing if it names anything else. */
export function subsetOf<Word extends string>(known: readonly Word[], given: unknown): Word[] | undefined {
  const words = typeof given === 'string' ? given.split(/[\s,]+/).filter(Boolean) : given;
  if (!Array.isArray(words)) return undefined;
  const wanted = new Set(words.map(wordOf));
  const found = known.filter((word) => wanted.has(word));
  return found.length === wanted.size ? found : undefined;
}

const SWITCH_WORDS = new Map(
  Object.entries({ true: true, 1: true, on: true, yes: true, false: false, 0: false, off: false, no: false }),
);

export const SWITCH: Grammar<boolean> = { expects: 'true or false', parse: (given) => SWITCH_WORDS.get(wordOf(given)) };

/** A number of bytes, or a text such as `'6GB'` (6 × 10⁹) or `'6 GiB'` (6 × 2³⁰). */
export type ByteSize = number | string;

export const BYTE_SIZE: Grammar<number> = {
  expects: "a number of bytes, or a size such as '512MB' or '6 GiB'",
  parse(given) {
    const [, amount, prefix, binary] = /^(\d+\.?\d*|\.\d+)(?:([kmgt])(i?)b?|b)?$/.exec(wordOf(given)) ?? [];
    if (!prefix && !Number.isInteger(Number(amount))) return undefined;
    const bytes = Math.round(Number(amount) * (binary ? 1024 : 1000) ** (prefix ? 1 + 'kmgt'.indexOf(prefix) : 0));
    return Number.isSafeInteger(bytes) ? bytes : undefined;
  },
};

function shown(given: unknown): string {
  if (typeof given !== 'object' || given === null) return `'${String(given)}'`;
  const entries = Object.entries(given).map(
    ([name, item]) => `${name}: ${typeof item === 'object' ? '…' : shown(item)}`,
  );
  return `{ ${entries.join(', ')} }`;
}

/** Reads a value, or throws an error that lists the right ones. `label` is the name by which the user gave it. */
export function parseSetting<Value>(label: string, { expects, parse }: Grammar<Value>, given: unknown): Value {
  const value = parse(given);
  if (value === undefined) throw new SinterError('INVALID_SETTING', `${label} must be ${expects}, not ${shown(given)}`);
  return value;
}
