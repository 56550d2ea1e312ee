import { invalid, kindOf } from '@sinter/core';

const BOUNDS = {
  'a finite number': Number.isFinite,
  'zero or more': (x: number) => x >= 0 && x < Infinity,
  'more than zero': (x: number) => x > 0 && x < Infinity,
  'from 0 to 1': (x: number) => x >= 0 && x <= 1,
  'at least 0 and less than 1': (x: number) => x >= 0 && x < 1,
  'a whole number': Number.isSafeInteger,
  'a whole number, zero or more': (x: number) => Number.isSafeInteger(x) && x >= 0,
  'a whole number, one or more': (x: number) => Number.isSafeInteger(x) && x >= 1,
};

/** Rejects any of the named numbers that is not within `bounds`. */
export function checkBounds(op: string, bounds: keyof typeof BOUNDS, numbers: Readonly<Record<string, number>>): void {
  for (const [name, x] of Object.entries(numbers)) {
    if (typeof x !== 'number') invalid(op, `${name} must be a number, not ${kindOf(x)}`);
    if (!BOUNDS[bounds](x)) invalid(op, `${name} must be ${bounds}, not ${x}`);
  }
}
