// Ops that repeat, rotate or replace stretches of an axis.

import * as core from '@sinter/core';
import { axisOf, invalid, show, type Value } from '@sinter/core';
import { type Axes, axesOf, checkCount, checkList, checkNumber } from '../arguments.js';
import { type Recording, record, recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';
import { checkIndices, indicesOf } from './indexing.js';

function rollAlong(x: Value, along: number, shift: number): Value {
  const axis = axisOf('roll', along, x.rank);
  const length = x.shape[axis];
  const moved = ((checkNumber('roll', 'a shift', shift, 'a whole number') % length) + length) % length;
  if (!moved) return x;
  return core.concat([core.narrow(x, axis, length - moved, moved), core.narrow(x, axis, 0, length - moved)], axis);
}

/** Moves the elements `shifts` places along `axes`, and those that leave come back at the start. With no axes, it rolls the flattened tensor. */
export const roll = (x: Tensor, shifts: number | readonly number[], axes?: Axes): Tensor =>
  recordOn('roll', x, (value) => {
    const [by, along] = [
      typeof shifts === 'number' ? [shifts] : checkList('roll', 'shifts', shifts),
      axesOf('roll', axes),
    ];
    if (by.length !== (along?.length ?? 1)) invalid('roll', `it takes one shift for each axis, not ${by.length}`);
    if (along) return along.reduce((y, axis, i) => rollAlong(y, axis, by[i]), value);
    return core.reshape(rollAlong(core.reshape(value, [value.size]), 0, by[0]), value.shape);
  });

/**
 * Repeats each element along `axis`, or of the flattened tensor: [a, b] becomes [a, a, b, b]. `repeats` is one count, or
 * one for each element.
 */
export function repeatInterleave(x: Tensor, repeats: number | readonly number[], axis?: number): Tensor {
  const op = 'repeatInterleave';
  return record(op, [x], (from) => {
    const given = from.tensor(x);
    const value = axis === undefined ? core.reshape(given, [given.size]) : given;
    const along = axisOf(op, axis ?? 0, value.rank);
    if (typeof repeats === 'number') return core.repeatEach(value, along, checkCount(op, 'the count', repeats, 0));
    const counts = checkList(op, 'counts', repeats).map((count) => checkCount(op, 'a count', count, 0));
    if (counts.length !== value.shape[along]) {
      invalid(op, `it takes one count, or one for each of ${value.shape[along]} elements, not ${counts.length}`);
    }
    core.withinLimit(
      op,
      counts.reduce((total, count) => total + count, 0),
      'numbers',
    );
    const sources = counts.flatMap((count, i) => new Array<number>(count).fill(i));
    return core.gather(value, indicesOf(op, from, sources), along);
  });
}

/** Where a stretch of `length` starts in an axis of `size`: a number that is checked, or a scalar that is still to be. */
function startOf(op: string, from: Recording, start: number | Tensor, size: number, length: number): number | Value {
  if (length > size) invalid(op, `${length} elements do not fit in an axis of ${size}`);
  if (typeof start !== 'number') {
    const position = checkIndices(op, from.tensor(start));
    if (position.size !== 1) invalid(op, `the start must be one number, not ${show(position.shape)}`);
    return core.fromEnd(core.reshape(position, []), size);
  }
  const first = checkNumber(op, 'the start', start, 'a whole number') < 0 ? start + size : start;
  return first >= 0 && first + length <= size
    ? first
    : invalid(op, `${length} elements from ${start} leave an axis of ${size}`);
}

/**
 * `length` elements of an axis, from `start`, which may count from the end. If that is an integer tensor, one program
 * serves every start, and one that leaves the axis is an error as a bad index is.
 */
export const narrow = (x: Tensor, axis: number, start: number | Tensor, length: number): Tensor =>
  record('narrow', [x, start], (from) => {
    const value = from.tensor(x);
    const size = value.shape[axisOf('narrow', axis, value.rank)];
    const first = startOf('narrow', from, start, size, checkCount('narrow', 'the length', length, 0));
    return typeof first === 'number'
      ? core.narrow(value, axis, first, length)
      : core.sliceAt(value, axis, first, length);
  });

/** The converse of `narrow`: `x`, with `update` in place of the elements of an axis from `start` on. */
export function sliceScatter(x: Tensor, update: Tensor, axis = 0, start: number | Tensor = 0): Tensor {
  const op = 'sliceScatter';
  return record(op, [x, update, start], (from) => {
    const [base, part] = [from.tensor(x), from.tensor(update)];
    const along = axisOf(op, axis, base.rank);
    const [size, length] = [base.shape[along], part.shape[along]];
    if (part.dtype !== base.dtype || !core.sameShape(part.shape, base.shape.with(along, length))) {
      const [wanted, got] = [base, part].map(({ dtype, shape }) => dtype + show(shape));
      invalid(op, `the update ${got} must be like ${wanted} but for the length of axis ${along}`);
    }
    const first = startOf(op, from, start, size, length);
    if (length === 0) return base;
    if (typeof first === 'number') {
      const [before, rest] = [
        core.narrow(base, along, 0, first),
        core.narrow(base, along, first + length, size - first - length),
      ];
      return core.concat([before, part, rest], along);
    }
    const places = core.sub(core.cast(core.iota(size), first.dtype), first);
    const inside = core.reshape(core.and(core.lessEqual(0, places), core.less(places, length)), [
      size,
      ...base.shape.slice(along + 1).fill(1),
    ]);
    const message = `${op}: ${length} elements from the given start leave axis ${along} of ${show(base.shape)}`;
    return core.check(
      core.where(inside, core.gather(part, places, along), base),
      core.allWithin(first, size - length + 1),
      message,
    );
  });
}
