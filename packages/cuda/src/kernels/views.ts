// The primitives that move elements: for a position in the result, which position of the input to read.

import {
  type Dim,
  type Dims,
  dim,
  type OpOf,
  type Scalar,
  sizeOf,
  spatialOf,
  stridesOf,
  type Value,
  withRank,
} from '@sinter/core';
import type { Emitter } from './emitter.js';
import { type Bound, fixed, type Index, plus, scaled, shifted, weighted } from './indices.js';
import { computeType, elementwiseCode, literalCode } from './scalars.js';

/** A window with at most this many taps is unrolled. */
export const MAX_UNROLLED = 32;

export function broadcastPositions(
  emitter: Emitter,
  value: Value,
  input: Value,
  positions: readonly Index[],
): readonly Index[] {
  if (input.numel === value.numel) return positions;
  const sizes = withRank(input.dims, value.rank);
  const strides = stridesOf(sizes).map((stride, axis) => (sizes[axis] === 1 ? 0 : stride));
  return positions.map((position) => emitter.indices.strided(position, value.dims, strides));
}

export function viewPositions(
  emitter: Emitter,
  op: OpOf<'reshape' | 'broadcast' | 'transpose' | 'slice'>,
  value: Value,
  positions: readonly Index[],
): readonly Index[] {
  const [x] = value.inputs;
  if (op.kind === 'reshape') return positions;
  if (op.kind === 'broadcast') return broadcastPositions(emitter, value, x, positions);
  const from = stridesOf(x.dims);
  const strides =
    op.kind === 'transpose' ? op.order.map((axis) => from[axis]) : from.map((n, i) => dim.mul(n, op.steps[i]));
  const start = op.kind === 'slice' ? dim.sum(op.starts.map((at, i) => dim.mul(at, from[i]))) : 0;
  return positions.map((position) => shifted(emitter.indices.strided(position, value.dims, strides), start));
}

const blanks = (emitter: Emitter, value: Value, positions: readonly Index[], fill: Scalar): string[] =>
  positions.map(() => emitter.writer.variable(computeType(value.dtype), literalCode(fill, value.dtype)));

/**
 * Where a lane's coordinates lie within `dims`, which is the shape of `source` in some form, calls `use` on the
 * element.
 */
function readWithin(
  emitter: Emitter,
  source: Value,
  dims: Dims,
  coordinates: readonly (readonly Index[])[],
  use: (lane: number, element: string) => string,
  conditions: readonly (readonly Bound[])[] = [],
): void {
  const bounds = coordinates.map((list, lane) => [
    ...list.map((index, axis): Bound => [index, 0, dim.sub(dims[axis], 1)]),
    ...(conditions[lane] ?? []),
  ]);
  emitter.guard(bounds, (lanes, inside) => {
    const positions = inside.map((list) => weighted(list.slice(0, dims.length), stridesOf(dims)));
    for (const [i, element] of emitter.emit(source, positions).entries()) emitter.writer.line(use(lanes[i], element));
  });
}

export function emitPad(emitter: Emitter, op: OpOf<'pad'>, value: Value, positions: readonly Index[]): string[] {
  // An axis without padding joins the one before it, which saves a division.
  const [outer, inner, before]: Dim[][] = [[1], [1], [0]];
  value.inputs[0].dims.forEach((size, axis) => {
    if (size === value.dims[axis]) {
      for (const list of [outer, inner, before]) list[list.length - 1] = dim.mul(list[list.length - 1], size);
    } else {
      outer.push(value.dims[axis]);
      inner.push(size);
      before.push(op.pads[axis][0]);
    }
  });
  const names = blanks(emitter, value, positions, op.fill);
  const coordinates = positions.map((position) =>
    emitter.indices.coordinates(position, outer).map((index, axis) => shifted(index, dim.sub(0, before[axis]))),
  );
  readWithin(emitter, value.inputs[0], inner, coordinates, (lane, element) => `${names[lane]} = ${element};`);
  return names;
}

export function emitConcat(
  emitter: Emitter,
  { axis }: OpOf<'concat'>,
  value: Value,
  positions: readonly Index[],
): string[] {
  const rows = dim.product(value.dims.slice(0, axis));
  const widthOf = ({ dims }: Value): Dim => dim.product(dims.slice(axis));
  const names = blanks(emitter, value, positions, 0);
  const places = positions.map((position) => emitter.indices.coordinates(position, [rows, widthOf(value)]));
  let start: Dim = 0;
  for (const part of value.inputs) {
    const coordinates = places.map(([row, column]) => [row, shifted(column, dim.sub(0, start))]);
    readWithin(emitter, part, [rows, widthOf(part)], coordinates, (lane, element) => `${names[lane]} = ${element};`);
    start = dim.add(start, widthOf(part));
  }
  return names;
}

export function emitUnfold(emitter: Emitter, op: OpOf<'unfold'>, value: Value, positions: readonly Index[]): string[] {
  const [x] = value.inputs;
  const names = blanks(emitter, value, positions, op.fill);
  const coordinates = positions.map((position) => {
    const at = emitter.indices.coordinates(position, value.dims);
    const spatial = op.strides.map((stride, axis) => {
      const reached = weighted([at[1 + axis], at[1 + op.strides.length + axis]], [stride, op.dilations[axis]]);
      return shifted(reached, -op.pads[axis][0]);
    });
    return [at[0], ...spatial, at[at.length - 1]];
  });
  readWithin(emitter, x, x.dims, coordinates, (lane, element) => `${names[lane]} = ${element};`);
  return names;
}

/** Each element of the result looks for the windows that cover it, so no two threads write to one place. */
export function emitFold(emitter: Emitter, op: OpOf<'fold'>, value: Value, positions: readonly Index[]): string[] {
  const { indices } = emitter;
  const [windows] = value.inputs;
  const window = spatialOf(windows.dims).slice(op.strides.length).map(dim.pin);
  // Without dilation, only every stride-th tap can land on a given element.
  const tries = window.map((size, axis) => (op.dilations[axis] === 1 ? Math.ceil(size / op.strides[axis]) : size));
  const totals = blanks(emitter, value, positions, 0);
  const targets = positions.map((position) => indices.coordinates(position, value.dims));

  const cover = (target: Index, attempt: Index, axis: number): { place: Index; tap: Index; miss: Index } => {
    const [stride, dilation] = [op.strides[axis], op.dilations[axis]];
    const padded = shifted(target, op.pads[axis][0]);
    if (dilation > 1) {
      const [place, miss] = indices.divide(plus(padded, scaled(attempt, -dilation)), stride);
      return { place, tap: attempt, miss };
    }
    const [last, first] = indices.divide(padded, stride);
    return { place: plus(last, scaled(attempt, -1)), tap: plus(first, scaled(attempt, stride)), miss: fixed(0) };
  };

  const nest = (attempts: readonly Index[]): void => {
    if (attempts.length < tries.length) {
      emitter.loop(tries[attempts.length], sizeOf(tries) <= MAX_UNROLLED, (attempt) => nest([...attempts, attempt]));
      return;
    }
    const covers = targets.map((at) => attempts.map((attempt, axis) => cover(at[1 + axis], attempt, axis)));
    const coordinates = covers.map((list, lane) => {
      const at = targets[lane];
      return [at[0], ...list.map(({ place }) => place), ...list.map(({ tap }) => tap), at[at.length - 1]];
    });
    const hits = covers.map((list) => list.map(({ miss }): Bound => [miss, 0, 0]));
    const add = (lane: number, element: string): string =>
      `${totals[lane]} = ${elementwiseCode('add', [totals[lane], element], value.dtype)};`;
    readWithin(emitter, windows, windows.dims, coordinates, add, hits);
  };
  nest([]);
  return totals.map((total) => emitter.result(total, value.dtype));
}

export function gatherPositions(
  emitter: Emitter,
  { axis }: OpOf<'gather'>,
  value: Value,
  positions: readonly Index[],
): Index[] {
  const [x, chosen] = value.inputs;
  const [outer, length, inner] = [
    dim.product(x.dims.slice(0, axis)),
    x.dims[axis],
    dim.product(x.dims.slice(axis + 1)),
  ];
  const places = positions.map((position) => emitter.indices.coordinates(position, [outer, chosen.numel, inner]));
  const wanted = emitter.emit(
    chosen,
    places.map((place) => place[1]),
  );
  const last = emitter.writer.size(dim.sub(length, 1));
  return places.map(([before, , after], lane) => {
    const index = wanted[lane];
    const clamped = emitter.indices.declare(
      `${index} < 0 ? 0 : ${index} > ${last} ? ${last} : ${index}`,
      0,
      dim.sub(length, 1),
    );
    return weighted([before, clamped, after], [dim.mul(length, inner), inner, 1]);
  });
}
