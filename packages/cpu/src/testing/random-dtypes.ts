import type { DType, Shape, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, caseOf, input, seeded } from './case.js';

const SIZES = [0, 1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 13, 16, 17];
/** With elements from 0 to 3, a sum of this many products is exact in int8 and in bfloat16. */
const MAX_TERMS = 13;
const MAX_ELEMENTS = 4000;

/**
 * A random graph that passes through every dtype, with empty and odd sizes. Its elements stay between 0 and 3, so all its
 * results are exact.
 */
export function randomDtypes(seed: number): Case {
  const first = seeded(seed);
  const shape = Array.from({ length: 1 + Math.floor(3 * first()) }, () => SIZES[Math.floor(first() * SIZES.length)]);
  const inputs = [shape, shape, shape.slice(1), shape.with(-1, 1)].map((sizes) => {
    const dtype = s.ALL_DTYPES[Math.floor(first() * s.ALL_DTYPES.length)];
    return input(
      sizes,
      dtype,
      { from: 0, to: dtype === 'bool' ? 1 : 3, whole: true },
      first() < 0.2 ? 'weight' : 'input',
    );
  });
  return caseOf(`random dtypes ${seed}`, inputs, (...parameters) => {
    const next = seeded(~seed);
    const below = (count: number): number => Math.floor(next() * count);
    const pick = <T>(items: readonly T[]): T => items[below(items.length)];
    const values = [...parameters];
    const numeric = (x: Value): Value => (x.dtype === 'bool' ? s.cast(x, pick<DType>(['uint8', 'float16'])) : x);
    const small = (x: Value): Value => s.rem(x, 4);
    const broadcastsTo = (from: Shape, to: Shape): boolean =>
      from.length <= to.length && from.every((size, i) => size === 1 || size === to.at(i - from.length));
    const partner = (x: Value): Value => s.cast(pick(values.filter((y) => broadcastsTo(y.shape, x.shape))), x.dtype);
    const short = (x: Value, axis: number): Value => s.narrow(x, axis, 0, Math.min(x.shape[axis], MAX_TERMS));

    const steps: ((x: Value, axis: number) => Value)[] = [
      (x) => s.cast(x, pick(s.ALL_DTYPES)),
      (x) => s.cast(x, pick(s.ALL_DTYPES)),
      (x) => s.where(s.equal(x, partner(x)), partner(x), x),
      (x, axis) => s.moveAxis(x, axis, below(x.rank)),
      (x) => s.transpose(s.cast(x, pick(s.ALL_DTYPES)), s.axesUpTo(x.rank).reverse()),
      (x, axis) => s.reverse(x, [axis]),
      (x, axis) => s.reshape(x, [s.sizeOf(x.shape.slice(0, axis)), s.sizeOf(x.shape.slice(axis))]),
      (x, axis) => s.narrow(x, axis, Math.min(1, x.shape[axis]), Math.floor(x.shape[axis] / 2), 2),
      (x, axis) => s.padAxis(x, axis, below(3), below(4), below(2)),
      (x) => s.broadcastTo(x, [pick(SIZES), ...x.shape]),
      (x, axis) => s.concat([x, s.broadcastTo(partner(x), x.shape)], axis),
      (x, axis) => (x.shape[axis] > 3 ? s.gather(x, s.cast(parameters[2], pick<DType>(['int32', 'int64'])), axis) : x),
    ];
    const arithmetic: typeof steps = [
      (x) => small(pick([s.add, s.mul, s.maximum, s.minimum])(x, partner(x))),
      (x) => s.sub(s.maximum(x, partner(x)), x),
      (x) => s.less(x, partner(x)),
      (x, axis) => small(s.sum(short(x, axis), [axis], true)),
      (x, axis) => small(s.scan('sum', short(x, axis), axis)),
      (x, axis) => (x.shape[axis] > 0 ? pick([s.max, s.min])(x, [axis], true) : x),
      (x, axis) => (x.shape[axis] > 0 ? small(s.argmax(x, [axis], true)) : x),
      (x) => small(s.argsort(x, next() < 0.5)),
      (x) => {
        const rows = short(x, x.rank - 1);
        return x.rank > 1 ? small(s.matmul(rows, rows, { transposeB: true })) : x;
      },
    ];
    for (let i = 0; i < 12; i++) {
      const x = pick(next() < 0.7 ? values.slice(-1) : values);
      const ranked = x.rank === 0 ? s.reshape(x, [1]) : x;
      const y =
        next() < 0.55 ? pick(steps)(ranked, below(ranked.rank)) : pick(arithmetic)(numeric(ranked), below(ranked.rank));
      if (y.size <= MAX_ELEMENTS && y.rank <= 5) values.push(y);
    }
    return [values[values.length - 1], pick(values), pick(values)];
  });
}
