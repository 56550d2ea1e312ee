// Operands of different dtypes meet in one of those dtypes, where it is plain which. PyTorch chooses the same.

import { cast, type DType, isFloat, rangeOf, type Scalar, type Value } from '@sinter/core';

function holds(wide: DType, narrow: DType): boolean {
  if (wide === narrow) return true;
  if (isFloat(narrow)) return false;
  const [[low, high], [least, most]] = [rangeOf(wide), rangeOf(narrow)];
  return low <= least && most <= high;
}

const isFraction = (x: Scalar): boolean => typeof x === 'number' && !Number.isInteger(x);

/**
 * The values in the one dtype that holds them all: a float beside integers and bools, or the widest of those. They are
 * float32 if only `numbers` are not whole. Where there is no such dtype, they stay as they are, for the op to reject.
 */
export function promoted(values: Value[], numbers: readonly Scalar[] = []): Value[] {
  const isWhole = !values.some(({ dtype }) => isFloat(dtype));
  const common =
    isWhole && numbers.some(isFraction)
      ? 'float32'
      : values.find((wide) => values.every(({ dtype }) => holds(wide.dtype, dtype)))?.dtype;
  return common ? values.map((value) => cast(value, common)) : values;
}
