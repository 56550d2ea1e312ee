// Finds 1 + erf(c · x), and the GELU around it, in the forms that the frontends and exporters write. The prelude's
// `erf_sum` takes the constants into its polynomial, which leaves a 16-bit GELU bound by memory.

import { behindReshapes, nameOf, type Value } from '@sinter/core';
import { literalCode } from './scalars.js';

/** Beyond this factor either way, its powers would cost the polynomial its range. */
const MAX_SLOPE = 4;

export interface ErfForm {
  /** They all have the size of the result. */
  readonly operands: readonly Value[];
  code(names: readonly string[]): string;
}

function numberIn(value: Value): number | undefined {
  const { op } = behindReshapes(value);
  return op.kind === 'literal' ? Number(op.value) : undefined;
}

/** The other operand of a binary op `name`, if one is a number that `suits`. */
function besideNumber(value: Value, name: string, suits: (number: number) => boolean): [Value, number] | undefined {
  if (nameOf(value.op) !== name) return undefined;
  for (const side of name === 'div' ? [1] : [0, 1]) {
    const number = numberIn(value.inputs[side]);
    if (number !== undefined && suits(number)) return [value.inputs[1 - side], number];
  }
  return undefined;
}

/** The x and the c of 1 + erf(c · x). */
function argumentOf(sum: Value): [Value, number] | undefined {
  const [erf] = besideNumber(sum, 'add', (number) => number === 1) ?? [];
  if (!erf || nameOf(erf.op) !== 'erf') return undefined;
  const [x] = erf.inputs;
  const isModest = (number: number): boolean => number >= 1 / MAX_SLOPE && number <= MAX_SLOPE;
  const divided = besideNumber(x, 'div', isModest);
  return divided ? [divided[0], 1 / divided[1]] : (besideNumber(x, 'mul', isModest) ?? [x, 1]);
}

const factorsOf = (value: Value): readonly Value[] => (nameOf(value.op) === 'mul' ? value.inputs : [value]);

export function erfFormOf(value: Value): ErfForm | undefined {
  if (value.dtype !== 'float32') return undefined;
  const call = (x: string, slope: number, halved: boolean): string =>
    `erf_sum(${x}, ${literalCode(slope, 'float32')}, ${halved})`;
  const plain = argumentOf(value);
  if (plain) return { operands: [plain[0]], code: ([x]) => call(x, plain[1], false) };

  const factors = nameOf(value.op) === 'mul' ? value.inputs.flatMap(factorsOf) : [];
  const others = factors.filter((factor) => numberIn(factor) !== 0.5);
  if (factors.length !== 3 || others.length !== 2 || others.some(({ numel }) => numel !== value.numel))
    return undefined;
  for (const side of [0, 1]) {
    const found = argumentOf(others[side]);
    if (found) return { operands: [found[0], others[1 - side]], code: ([x, y]) => `${y} * ${call(x, found[1], true)}` };
  }
  return undefined;
}
