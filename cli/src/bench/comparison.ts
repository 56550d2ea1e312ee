import { decode, isFloat, type Precision, show } from '@sinter/core';
import { relativeError, TOLERANCES } from '@sinter/runtime/measure';
import type { NamedArray } from '../models/model.js';

export interface Comparison {
  readonly name: string;
  readonly ok: boolean;
  /** For floats the relative error, and for integers the share that differ. Absent if `detail` says why there is none. */
  readonly error?: number;
  readonly tolerance: number;
  /** The output is random, so `error` is a distance between samples of it. */
  readonly random?: true;
  readonly detail: string;
}

/** A model that is itself in 16 bits is rounded as it goes, whatever the setting. */
function toleranceFor({ dtype }: NamedArray, precision: Precision): number {
  if (!isFloat(dtype)) return 0;
  const own = dtype === 'float16' ? TOLERANCES.fp16 : dtype === 'bfloat16' ? TOLERANCES.bf16 : 0;
  return Math.max(own, TOLERANCES[precision]);
}

function errorOf(result: NamedArray, reference: NamedArray): number | string {
  const [type, wanted] = [result, reference].map(({ dtype, shape }) => dtype + show(shape));
  if (type !== wanted) return `it is ${type}, but the host's is ${wanted}`;
  const [ours, theirs] = [result, reference].map(({ data, dtype }) => decode(data, dtype)) as Float64Array[];
  const differing = ours.reduce((count, value, i) => count + Number(value !== theirs[i]), 0);
  if (differing === 0) return 0;
  if (!isFloat(result.dtype)) return differing / ours.length;
  if (theirs.some(Number.isNaN))
    return "the host's result holds NaN, so these inputs do not suit this model. --input gives real ones";
  // Masked scores are infinite in both.
  const counts = (_: number, i: number): boolean => Number.isFinite(theirs[i]) || ours[i] !== theirs[i];
  const error = relativeError(ours.filter(counts), theirs.filter(counts));
  return Number.isFinite(error)
    ? error
    : "it holds NaN or infinity where the host's does not, or the host's is all zeros";
}

export function compare(result: NamedArray, reference: NamedArray, precision: Precision): Comparison {
  const { name, dtype } = result;
  const [error, tolerance] = [errorOf(result, reference), toleranceFor(result, precision)];
  if (typeof error === 'string') return { name, ok: false, tolerance, detail: error };
  const detail = isFloat(dtype)
    ? `error ${error.toExponential(1)}, allowed ${tolerance.toExponential(0)}`
    : `${Math.round(error * result.data.length)} of ${result.data.length} integers differ`;
  return { name, ok: error <= tolerance, error, tolerance, detail };
}
