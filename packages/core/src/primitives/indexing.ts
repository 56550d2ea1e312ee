import { bytesPer, isFloat } from '../dtype.js';
import { type ErrorCode, invalid, SinterError } from '../errors.js';
import type { Combiner } from '../op.js';
import { axisOf, equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { cast } from './elementwise.js';
import { checkCombiner } from './reductions.js';
import { result } from './sources.js';

function checkIndices(op: string, { dtype }: Value): void {
  if (dtype !== 'int32' && dtype !== 'int64') invalid(op, `indices must be int32 or int64, not ${dtype}`);
}

/** Replaces an axis by the elements at `indices`, which are clamped to it. `take` reports a bad index instead. */
export function gather(x: Value, indices: Value, along: number): Value {
  checkIndices('gather', indices);
  const axis = axisOf('gather', along, x.rank);
  if (dim.isZero(x.dims[axis]) && !indices.isEmpty) {
    throw new SinterError('INDEX_OUT_OF_RANGE', `gather: axis ${axis} of ${show(x.dims)} has no elements to take`);
  }
  return result({ kind: 'gather', axis }, [x, indices], x.dims.toSpliced(axis, 1, ...indices.dims), x.dtype);
}

/**
 * `base`, with row i of `updates` combined into row `indices[i]`. A row whose index is out of range is dropped. Floats
 * that meet in one place are combined in no fixed order.
 */
export function scatter(combiner: Combiner, base: Value, indices: Value, updates: Value): Value {
  checkIndices('scatter', indices);
  checkCombiner('scatter', combiner, base);
  const fits = base.rank > 0 && indices.rank === 1 && equalDims(updates.dims, base.dims.with(0, indices.numel));
  if (!fits || updates.dtype !== base.dtype) {
    const types = [updates, indices, base].map(({ dtype, dims }) => dtype + show(dims));
    invalid('scatter', `the updates ${types[0]} need one row for each index ${types[1]}, like the rows of ${types[2]}`);
  }
  if (updates.isEmpty) return base;
  if (bytesPer(base.dtype) >= 4)
    return result({ kind: 'scatter', combiner }, [base, indices, updates], base.dims, base.dtype);
  // Atomic operations work on whole words.
  const wide = isFloat(base.dtype) ? 'float32' : 'int32';
  return cast(scatter(combiner, cast(base, wide), indices, cast(updates, wide)), base.dtype);
}

/**
 * `value`, provided that the single bool `inRange` is true. Otherwise `message` is thrown: on recording if the host can
 * tell, and if not, on reading anything that depends on `value`. Its code is `INDEX_OUT_OF_RANGE` by default.
 */
export function check(value: Value, inRange: Value, message: string, code?: ErrorCode): Value {
  if (inRange.dtype !== 'bool' || inRange.size !== 1) invalid('check', 'the condition must be a single bool');
  return value.isEmpty ? value : new Value({ kind: 'check', message, code }, [value, inRange], value.dims, value.dtype);
}
