import type { DType, Scalar } from '../dtype.js';
import { invalid } from '../errors.js';
import { representable } from '../host-data.js';
import type { Op } from '../op.js';
import { checkShape, type Shape, show } from '../shape.js';
import { Value } from '../value.js';

const BROADCAST: Op = { kind: 'broadcast' };
const NONE: readonly never[] = [];

/** A scalar that is part of the program. A number that changes between runs must be data instead. */
export const literal = (value: Scalar, dtype: DType): Value =>
  new Value({ kind: 'literal', value: representable(value, dtype) }, NONE, NONE, dtype);

/** A tensor that holds one literal everywhere. */
export function full(shape: Shape, value: Scalar, dtype: DType): Value {
  checkShape('full', shape);
  const scalar = literal(value, dtype);
  return shape.length === 0 ? scalar : new Value(BROADCAST, [scalar], [...shape], dtype);
}

/** Makes a primitive's result. An empty one depends on nothing, so no device meets an empty step. */
export function result(op: Op, inputs: readonly Value[], shape: Shape, dtype: DType): Value {
  const value = new Value(op, inputs, shape, dtype);
  return value.size === 0 ? full(shape, 0, dtype) : value;
}

/** 0, 1, … length − 1: int32, or int64 when that is too narrow. */
export function iota(length: number): Value {
  checkShape('iota', [length]);
  return result({ kind: 'iota' }, NONE, [length], length > 2 ** 31 ? 'int64' : 'int32');
}

/**
 * Uniform float32 numbers in [0, 1). `key` is uint32[2]. Element i is the top 24 bits of word i mod 4 of Philox4x32-10
 * at counter ⌊i / 4⌋, so every device gives the same numbers.
 */
export function random(key: Value, shape: Shape): Value {
  checkShape('random', shape);
  if (key.dtype !== 'uint32' || key.size !== 2) {
    invalid('random', `the key must be uint32[2], not ${key.dtype}${show(key.shape)}`);
  }
  return result({ kind: 'random' }, [key], [...shape], 'float32');
}
