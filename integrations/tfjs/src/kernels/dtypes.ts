import { cast, type DType, type Value } from '@sinter/core';

export const asFloat = (x: Value): Value => cast(x, 'float32');

/** tfjs does arithmetic on bools as on 0 and 1. */
export const asNumber = (x: Value): Value => (x.dtype === 'bool' ? cast(x, 'int32') : x);

/** The narrowest of tfjs's dtypes that holds both. */
export function widerOf(a: DType, b: DType): DType {
  if (a === 'float32' || b === 'float32') return 'float32';
  return a === 'bool' ? b : a;
}

/** Computes in float32 and keeps the dtype of `x`, as tfjs's cpu backend does. */
export const throughFloat = (x: Value, compute: (x: Value) => Value): Value => cast(compute(asFloat(x)), x.dtype);
