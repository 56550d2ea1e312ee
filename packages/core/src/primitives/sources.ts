import type { DType, Scalar } from '../dtype.js';
import { bytesPer, isFloat, isSigned } from '../dtype.js';
import { invalid } from '../errors.js';
import { representable } from '../host-data.js';
import type { Op } from '../op.js';
import { checkShape, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim, Dims } from '../symbolic/shape-env.js';
import { Value } from '../value.js';

const BROADCAST: Op = { kind: 'broadcast' };
const NONE: readonly never[] = [];

/** A scalar that is part of the program. A number that changes between runs must be data instead. */
export const literal = (value: Scalar, dtype: DType): Value =>
  new Value({ kind: 'literal', value: representable(value, dtype) }, NONE, NONE, dtype);

/** Kernels take sizes as 32-bit integers. */
const MAX_SYMBOLIC_SCALAR = 2 ** 30;

/** A size, or any other constant, as a scalar. */
export function scalarOf(given: Scalar | Dim, dtype: DType): Value {
  const value = dim.isSymbolic(given) ? dim.simplified(given) : given;
  if (!dim.isSymbolic(value)) return literal(value, dtype);
  const holdsIt = isFloat(dtype) || (isSigned(dtype) && bytesPer(dtype) >= 4);
  const fits = holdsIt && dim.less(value, MAX_SYMBOLIC_SCALAR) && dim.less(-MAX_SYMBOLIC_SCALAR, value);
  return fits ? new Value({ kind: 'size', value }, NONE, NONE, dtype) : literal(dim.pin(value), dtype);
}

/** A tensor that holds one literal everywhere. */
export function full(dims: Dims, value: Scalar | Dim, dtype: DType): Value {
  checkShape('full', dims);
  const scalar = scalarOf(value, dtype);
  return dims.length === 0 ? scalar : new Value(BROADCAST, [scalar], [...dims], dtype);
}

/** The number that every element of `value` is, if it is a literal behind views and casts that keep it. */
export function numberIn({ op, inputs, dtype }: Value): number | undefined {
  if (op.kind === 'literal') return Number(op.value);
  const keeps = op.kind === 'reshape' || op.kind === 'broadcast' || op.kind === 'transpose' || op.kind === 'cast';
  const number = keeps ? numberIn(inputs[0]) : undefined;
  return number !== undefined && Number(representable(number, dtype)) === number ? number : undefined;
}

/** Makes a primitive's result. An empty one depends on nothing, so no device meets an empty step. */
export function result(op: Op, inputs: readonly Value[], dims: Dims, dtype: DType): Value {
  const value = new Value(op, inputs, dims, dtype);
  return value.isEmpty ? full(dims, 0, dtype) : value;
}

/** 0, 1, … length − 1: int32, or int64 when that is too narrow. */
export function iota(length: Dim): Value {
  checkShape('iota', [length]);
  return result({ kind: 'iota' }, NONE, [length], dim.atMost(length, 2 ** 31) ? 'int32' : 'int64');
}

/**
 * Uniform float32 numbers in [0, 1). `key` is uint32[2]. Element i is the top 24 bits of word i mod 4 of Philox4x32-10
 * at counter ⌊i / 4⌋, so every device gives the same numbers.
 */
export function random(key: Value, dims: Dims): Value {
  checkShape('random', dims);
  if (key.dtype !== 'uint32' || key.size !== 2) {
    invalid('random', `the key must be uint32[2], not ${key.dtype}${show(key.shape)}`);
  }
  return result({ kind: 'random' }, [key], [...dims], 'float32');
}
