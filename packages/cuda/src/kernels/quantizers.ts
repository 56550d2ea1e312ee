// Finds the ops that round floats to bytes. The prelude does each in a few instructions, for four elements at a time.

import { nameOf, numberIn, type Value } from '@sinter/core';

export interface Quantizer {
  /** Float32, with the size of the result. */
  readonly operand: Value;
  /** A literal that the operand is divided by. */
  readonly divisor?: Value;
  /** A literal that is added after rounding. */
  readonly zero?: Value;
}

const literalOf = (value: Value, suits: (number: number) => boolean): Value | undefined =>
  suits(numberIn(value) ?? Number.NaN) ? value : undefined;

function stepsIn(steps: Value): Quantizer {
  const isModest = (number: number): boolean => number > 2 ** -40 && number < 2 ** 40;
  const divisor = nameOf(steps.op) === 'div' ? literalOf(steps.inputs[1], isModest) : undefined;
  return divisor && steps.inputs[0].numel === steps.numel ? { operand: steps.inputs[0], divisor } : { operand: steps };
}

export function quantizerOf({ op, inputs: [x], dtype }: Value): Quantizer | undefined {
  const name = nameOf(op);
  if (name === 'toE4m3' || name === 'toE5m2') return stepsIn(x);
  if (name !== 'cast' || x.dtype !== 'float32' || (dtype !== 'int8' && dtype !== 'uint8')) return undefined;
  const zero = nameOf(x.op) === 'add' ? literalOf(x.inputs[1], Number.isInteger) : undefined;
  const rounded = zero ? x.inputs[0] : x;
  if (nameOf(rounded.op) !== 'round' || rounded.numel !== x.numel) return undefined;
  return { ...stepsIn(rounded.inputs[0]), zero: zero && numberIn(zero) !== 0 ? zero : undefined };
}
