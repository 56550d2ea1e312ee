// What a value adds to a kernel's source, and so to its compile time and its number of arguments.

import type { ElementwiseName } from '../primitives/elementwise.js';
import type { Value } from '../value.js';

/** Fusing stops here, which keeps any kernel to about a second of the compiler's time. */
export const MAX_KERNEL_COST = 320;

/** These expand to long routines, with a slow path for large arguments. */
const LONG: readonly ElementwiseName[] = ['sin', 'cos', 'tan', 'pow', 'rem', 'atan2'];
const SHORT: readonly ElementwiseName[] = [
  'log',
  'log1p',
  'expm1',
  'asin',
  'acos',
  'atan',
  'sinh',
  'cosh',
  'asinh',
  'acosh',
  'atanh',
  'tanh',
];
const LONG_COST = 16;
const SHORT_COST = 4;
/** Each part of a concatenation is a branch with a load of its own. */
const PART_COST = 5;

export function costOf({ op, inputs }: Value): number {
  if (op.kind === 'concat') return 1 + PART_COST * inputs.length;
  const name = op.kind === 'elementwise' ? op.name : undefined;
  return 1 + inputs.length + (name && LONG.includes(name) ? LONG_COST : name && SHORT.includes(name) ? SHORT_COST : 0);
}
