import {
  accumulatorOf,
  COMBINES,
  type Combiner,
  type DType,
  decode,
  type ElementwiseName,
  encode,
  type HostArray,
  identityOf,
  isArgReducer,
  isBig,
  isFloat,
  isHalf,
  isInteger,
  type OpOf,
  representable,
  type Scalar,
  sizeOf,
  stridesOf,
  type Value,
} from '@sinter/core';
import { type ScalarFunction, scalarFunction } from './scalars.js';
import { allocate, broadcastLayout, contiguous, forEachRow } from './strided.js';

export function elementwise(name: ElementwiseName, value: Value, data: readonly HostArray[]): HostArray {
  const { inputs, dtype } = value;
  const apply = scalarFunction(name, inputs[inputs.length - 1].dtype);
  const [a, b = a, c = a] = data.map((array, i) => decode(array, inputs[i].dtype));
  const [first, second = first, third = first] = inputs.map(({ shape }) => broadcastLayout(shape, value.rank));
  const result = allocate(accumulatorOf(dtype), value.size);
  let next = 0;
  forEachRow(value.shape, [first, second, third], ([i, j, k], [di, dj, dk], length) => {
    for (const end = next + length; next < end; i += di, j += dj, k += dk) result[next++] = apply(a[i], b[j], c[k]);
  });
  return isHalf(dtype) ? encode(result, dtype) : result;
}

export function cast(data: HostArray, from: DType, to: DType): HostArray {
  if (isFloat(from) || !isInteger(to)) return encode(decode(data, from), to);
  const [result, big] = [allocate(to, data.length), isBig(to)];
  for (let i = 0; i < data.length; i++) {
    const whole = BigInt(data[i]);
    result[i] = big ? whole : Number(BigInt.asIntN(32, whole));
  }
  return result;
}

/** Floats accumulate in float64, and integers in their own type. */
const runningType = (dtype: DType): DType => (isFloat(dtype) ? 'float64' : dtype);
const finish = (totals: HostArray, dtype: DType): HostArray => (isFloat(dtype) ? encode(totals, dtype) : totals);
const combinerFor = (combiner: Combiner, dtype: DType): ScalarFunction => scalarFunction(COMBINES[combiner], dtype);

const isNotANumber = (x: Scalar): boolean => typeof x === 'number' && Number.isNaN(x);

/** Whether `a` sorts after `b`, with NaN as the largest. */
const exceeds = (a: Scalar, b: Scalar): boolean => a > b || (isNotANumber(a) && !isNotANumber(b));

export function reduce({ reducer, axes }: OpOf<'reduce'>, value: Value, data: HostArray): HostArray {
  const [x] = value.inputs;
  const source = decode(data, x.dtype);
  const totals = allocate(runningType(x.dtype), value.size);
  totals.fill(representable(identityOf(reducer, x.dtype), x.dtype) as never);
  const layouts = [contiguous(x.shape), broadcastLayout(value.shape, x.rank)];
  if (!isArgReducer(reducer)) {
    const combine = combinerFor(reducer, x.dtype);
    forEachRow(x.shape, layouts, ([i, j], [di, dj], length) => {
      for (let n = 0; n < length; n++, i += di, j += dj) totals[j] = combine(totals[j], source[i], 0);
    });
    return finish(totals, x.dtype);
  }
  const winners = new Int32Array(value.size);
  const reduced = x.shape.map((size, axis) => (axes.includes(axis) ? size : 1));
  forEachRow(x.shape, [...layouts, broadcastLayout(reduced, x.rank)], ([i, j, k], [di, dj, dk], length) => {
    for (let n = 0; n < length; n++, i += di, j += dj, k += dk) {
      const [next, best] = [source[i], totals[j]];
      if (isNotANumber(best) || !(isNotANumber(next) || (reducer === 'argmax' ? next > best : next < best))) continue;
      totals[j] = next;
      winners[j] = k;
    }
  });
  return winners;
}

function running(data: HostArray, dtype: DType): HostArray {
  return isFloat(dtype) ? encode(decode(data, dtype), 'float64') : data.slice();
}

export function scan({ combiner, axis }: OpOf<'scan'>, value: Value, data: HostArray): HostArray {
  const totals = running(data, value.dtype);
  const combine = combinerFor(combiner, value.dtype);
  const stride = stridesOf(value.shape)[axis];
  const span = stride * value.shape[axis];
  for (let i = 0; i < totals.length; i++) if (i % span >= stride) totals[i] = combine(totals[i - stride], totals[i], 0);
  return finish(totals, value.dtype);
}

export function scatter({ combiner }: OpOf<'scatter'>, value: Value, data: readonly HostArray[]): HostArray {
  const [base, indices, updates] = data;
  const totals = running(base, value.dtype);
  const combine = combinerFor(combiner, value.dtype);
  const width = sizeOf(value.shape.slice(1));
  for (let row = 0; row < indices.length; row++) {
    const target = Number(indices[row]);
    if (target < 0 || target >= value.shape[0]) continue;
    for (let i = 0, at = target * width; i < width; i++, at++)
      totals[at] = combine(totals[at], updates[row * width + i], 0);
  }
  return finish(totals, value.dtype);
}

export function argsort({ descending }: OpOf<'argsort'>, value: Value, data: HostArray): HostArray {
  const keys = decode(data, value.inputs[0].dtype);
  const length = value.shape[value.rank - 1];
  const order = Int32Array.from({ length: value.size }, (_, i) => i % length);
  for (let start = 0; start < order.length; start += length) {
    order.subarray(start, start + length).sort((i, j) => {
      const [a, b] = [keys[start + i], keys[start + j]];
      const rising = Number(exceeds(a, b)) - Number(exceeds(b, a));
      return (descending ? -rising : rising) || i - j;
    });
  }
  return order;
}
