import { type Graph, rewrite } from '../graph.js';
import type { Combiner } from '../op.js';
import { padAxis } from '../ops/layout.js';
import { inFullWidth } from '../ops/statistics.js';
import { identityOf, isArgReducer, reduce } from '../primitives/reductions.js';
import { reshape } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';

/** Enough thread blocks to fill a large GPU. */
const BLOCKS = 1024;
/** The columns that one block sums, and the least that it should take of a column and of a row. */
const BLOCK_COLUMNS = 128;
const MIN_OF_COLUMN = 64;
const MIN_OF_ROW = 4096;
const MIN_SIZE = 1 << 15;

/** A count near `wanted` that divides `length`, if there is one. */
function divisorNear(length: number, wanted: number): number {
  for (let parts = wanted; parts > wanted / 2; parts--) if (length % parts === 0) return parts;
  return wanted;
}

/** How many parts `outer` runs of `length` rows of `inner` are worth cutting into, which may be none. */
const partsWanted = (outer: number, length: number, inner: number): number =>
  Math.floor(
    Math.min(BLOCKS / (outer * Math.ceil(inner / BLOCK_COLUMNS)), length / (inner > 1 ? MIN_OF_COLUMN : MIN_OF_ROW)),
  );

function split(combiner: Combiner, x: Value, axes: readonly number[]): Value | undefined {
  // Only the last run of neighbouring axes is split. What is left of the others is small.
  let first = axes[axes.length - 1];
  const end = first + 1;
  while (first > 0 && (axes.includes(first - 1) || x.dims[first - 1] === 1)) first--;
  const sizes = [x.dims.slice(0, first), x.dims.slice(first, end), x.dims.slice(end)].map((dims) => dim.product(dims));
  const [outer, length, inner] = sizes;
  const [outerNow, lengthNow, innerNow] = sizes.map(dim.hint);
  const others = axes.filter((axis) => axis < first);
  const wanted = partsWanted(outerNow, lengthNow, innerNow);
  const pays = wanted >= 4 || (others.length > 0 && lengthNow >= MIN_OF_COLUMN);
  // A symbolic length that is short now may be long in the next run. Rows are left, since they join into one step.
  const mayPay = dim.isSymbolic(length) && (outer === 1 || (typeof inner === 'number' && inner > 1));
  if (!mayPay && !(pays && dim.hint(x.numel) >= MIN_SIZE)) return undefined;
  const atEachRun = (): Dim => dim.derive('parts', (a, b, c) => Math.max(1, partsWanted(a, b, c)), sizes, 1);
  const parts = dim.isSymbolic(length) ? atEachRun() : wanted < 4 ? 1 : divisorNear(length, wanted);
  const each = dim.ceilDiv(length, parts);
  return inFullWidth(x, (wide) => {
    const rows = reshape(wide, sizes);
    const whole = padAxis(rows, 1, 0, dim.sub(dim.mul(parts, each), length), identityOf(combiner, wide.dtype));
    const partial = reduce(combiner, reshape(whole, [outer, parts, each, inner]), [2]);
    return reduce(combiner, reshape(partial, [...x.dims.slice(0, first), parts, inner]), [...others, first]);
  });
}

/** Turns a long reduction with few results into two, so that the first has work for the whole GPU. */
export function splitReductions(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const { op } = value;
    if (op.kind !== 'reduce' || isArgReducer(op.reducer)) return value;
    const twice = split(op.reducer, value.inputs[0], op.axes);
    return twice ? reshape(twice, value.dims) : value;
  });
}
