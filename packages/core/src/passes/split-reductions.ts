import { type Graph, rewrite } from '../graph.js';
import type { Combiner } from '../op.js';
import { padAxis } from '../ops/layout.js';
import { inFullWidth } from '../ops/statistics.js';
import { identityOf, isArgReducer, reduce } from '../primitives/reductions.js';
import { reshape } from '../primitives/views.js';
import { sizeOf } from '../shape.js';
import type { Value } from '../value.js';

/** Enough thread blocks to fill a large GPU. */
const BLOCKS = 1024;
/** The columns that one block sums, and the least that it should take of a column and of a row. */
const BLOCK_COLUMNS = 128;
const LEAST_OF_COLUMN = 64;
const LEAST_OF_ROW = 4096;
const LEAST_SIZE = 1 << 15;

/** A count near `wanted` that divides `length`, if there is one. */
function divisorNear(length: number, wanted: number): number {
  for (let parts = wanted; parts > wanted / 2; parts--) if (length % parts === 0) return parts;
  return wanted;
}

function split(combiner: Combiner, x: Value, axes: readonly number[]): Value | undefined {
  // Only the last run of neighbouring axes is split. What is left of the others is small.
  let first = axes[axes.length - 1];
  const end = first + 1;
  while (first > 0 && (axes.includes(first - 1) || x.shape[first - 1] === 1)) first--;
  const [outer, length, inner] = [x.shape.slice(0, first), x.shape.slice(first, end), x.shape.slice(end)].map(sizeOf);
  const others = axes.filter((axis) => axis < first);
  const blocks = outer * Math.ceil(inner / BLOCK_COLUMNS);
  const wanted = Math.floor(Math.min(BLOCKS / blocks, length / (inner > 1 ? LEAST_OF_COLUMN : LEAST_OF_ROW)));
  if (wanted < 4 && (others.length === 0 || length < LEAST_OF_COLUMN)) return undefined;

  const parts = wanted < 4 ? 1 : divisorNear(length, wanted);
  const each = Math.ceil(length / parts);
  return inFullWidth(x, (wide) => {
    const rows = reshape(wide, [outer, length, inner]);
    const whole = padAxis(rows, 1, 0, parts * each - length, identityOf(combiner, wide.dtype));
    const partial = reduce(combiner, reshape(whole, [outer, parts, each, inner]), [2]);
    return reduce(combiner, reshape(partial, [...x.shape.slice(0, first), parts, inner]), [...others, first]);
  });
}

/** Turns a long reduction with few results into two, so that the first has work for the whole GPU. */
export function splitReductions(graph: Graph): Graph {
  return rewrite(graph, (value) => {
    const { op } = value;
    if (op.kind !== 'reduce' || isArgReducer(op.reducer) || value.inputs[0].size < LEAST_SIZE) return value;
    const twice = split(op.reducer, value.inputs[0], op.axes);
    return twice ? reshape(twice, value.shape) : value;
  });
}
