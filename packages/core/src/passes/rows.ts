// A row step holds reductions over the same trailing axes, which may need one another, and the work around them. Each
// row of its results needs only that row of every reduction, so a device can finish one row at a time.

import { type Graph, traverse } from '../graph.js';
import { keyOf } from '../op.js';
import { withRank } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

/** `count` runs of `length` neighbouring elements. */
export interface Rows {
  readonly count: Dim;
  readonly length: Dim;
}

export const sameRows = (a: Rows, b: Rows | undefined): boolean => a.count === b?.count && a.length === b.length;

/** Whether `value` has an element for each row, or for each element of the rows. */
export const spansRows = ({ numel }: Value, { count, length }: Rows): boolean =>
  numel === count || numel === dim.mul(count, length);

/** Whether `small` is `large` with some trailing axes shrunk to 1. */
function leads(small: Value, large: Value): boolean {
  const sizes = withRank(small.dims, large.rank);
  const last = sizes.findLastIndex((size) => size !== 1);
  return sizes.every((size, axis) => axis > last || size === large.dims[axis]);
}

/** The rows that a reduction turns into one element each, if its axes are the trailing ones. */
export function rowsReducedBy(reduction: Value): Rows | undefined {
  const [x] = reduction.inputs;
  if (!leads(reduction, x)) return undefined;
  return { count: reduction.numel, length: dim.product(x.dims.filter((_, axis) => reduction.dims[axis] === 1)) };
}

/** Whether each element of `value` reads `input` at its own position, or as its own row. */
function staysInRow(value: Value, input: Value, rows: Rows): boolean {
  const { kind } = value.op;
  if (kind === 'reduce') return sameRows(rows, rowsReducedBy(value));
  if (kind !== 'elementwise' && kind !== 'cast' && kind !== 'reshape' && kind !== 'broadcast') return false;
  return input.numel === value.numel || (input.numel === rows.count && leads(input, value));
}

/** What `roots`, which span the rows, read in any other way than row by row. It does not look behind `stop`. */
export function readAcrossRows(roots: readonly Value[], rows: Rows, stop?: (value: Value) => boolean): Value[] {
  const moved = traverse(roots, stop).flatMap((value) =>
    stop?.(value) ? [] : value.inputs.filter((input) => !staysInRow(value, input, rows)),
  );
  return traverse(moved, stop);
}

const isReduction = ({ op }: Value): boolean => op.kind === 'reduce';

/** The rows of a row step. There are none if its outputs follow from one round of reductions, element by element. */
export function rowsOf({ outputs }: Graph): Rows | undefined {
  const reductions = traverse(outputs).filter(isReduction);
  const rows = reductions.length > 0 ? rowsReducedBy(reductions[0]) : undefined;
  if (!rows || !outputs.every((output) => spansRows(output, rows))) return undefined;
  if (!reductions.every((reduction) => sameRows(rows, rowsReducedBy(reduction)))) return undefined;
  if (readAcrossRows(outputs, rows).some(isReduction)) return undefined;
  const chained = traverse(reductions.map(({ inputs }) => inputs[0])).some(isReduction);
  const shapes = new Set(reductions.map(({ inputs, dims }) => keyOf([inputs[0].dims, dims])));
  return chained || shapes.size !== 1 || outputs.some(({ numel }) => numel !== rows.count) ? rows : undefined;
}
