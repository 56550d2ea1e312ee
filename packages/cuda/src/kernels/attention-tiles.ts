// What the kernels over include/attention.cuh share: the sizes of its tiles, and which rows a block takes.

import { alignUp, type Dim, type Dims, dim, type Graph } from '@sinter/core';
import { Emitter } from './emitter.js';
import { extentsOf, indexTypeFor } from './fused.js';
import { type Index, scaled, shifted } from './indices.js';
import type { TensorCorePrecision } from './tile-loads.js';
import { Writer } from './writer.js';

export const WARPS = 4;
/** All that compute capability 7.5 has. Only TF32 ever needs more, and every card with that has 99 KB. */
export const MAX_SHARED_BYTES = 64 << 10;
/** Blocks that run together take the tiles of this many heads, whose keys then stay in the cache. */
const NEIGHBOURS = 16;

/** The rows of a block whose warps each take `stacked` fragments. */
export const rowsOf = (stacked: number): number => 16 * stacked * WARPS;

/** The head dimensions of keys and of values, as their tiles pad them. */
export const paddedHeadDim = (size: number, precision: TensorCorePrecision): number =>
  alignUp(size, precision === 'tf32' ? 8 : 16);
export const paddedWidth = (size: number, precision: TensorCorePrecision): number =>
  alignUp(size, precision === 'tf32' ? 32 : 16);

/** How many neighbouring results a thread has. */
export const runOf = (precision: TensorCorePrecision): number => (precision === 'tf32' ? 4 : 2);

/** The `column` at which such a run starts. */
export const columnOfRun = ({ indices }: Emitter, width: number, run: number): Index =>
  scaled(indices.declare(`(u32)column / ${run}`, 0, width / run - 1), run);

export function emitterFor(graph: Graph, specialised: boolean): Emitter {
  const writer = new Writer(specialised, indexTypeFor(extentsOf(graph)));
  writer.include('mma');
  writer.include('attention');
  writer.line(`typedef ${writer.indexType} Int;`);
  return new Emitter(writer, graph.parameters);
}

/** The rows of all the matrices, as `count` segments of `length` rows, each of which has `tiles` of its own. */
export interface Segments {
  readonly length: Dim;
  readonly count: Dim;
  readonly tiles: Dim;
}

/**
 * Gives each block its `batch`, its rows and its `split`, and gives the number of blocks. The tiles that a causal mask
 * leaves the most work go first: the last ones, unless `rising`.
 */
export function writePlace(
  writer: Writer,
  [batches, rows, keys]: Dims,
  { length, count, tiles }: Segments,
  { stacked, splits, rising }: { stacked: number; splits: Dim; rising?: boolean },
): Dim {
  const own = (size: Dim): string => writer.ownSize(size);
  writer.line(`const Int rows = ${own(rows)}, keys = ${own(keys)}, splits = ${splits === 1 ? 1 : own(splits)};
  const u32 length = ${own(length)}, segments = ${own(count)}, tiles = ${own(tiles)};
  const u32 split = block % (u32)splits, item = block / (u32)splits, within = item % (${NEIGHBOURS} * tiles);
  const u32 before = item / (${NEIGHBOURS} * tiles) * ${NEIGHBOURS}, beside = minimum(segments - before, ${NEIGHBOURS}u);
  const u32 segment = before + within % beside, inBatch = ${count === batches ? 1 : '(u32)rows / length'};
  const Int batch = segment / inBatch, endRow = (segment % inBatch + 1) * length;
  const Int firstRow = endRow - length + (${rising ? '' : 'tiles - 1 - '}within / beside) * ${rowsOf(stacked)};`);
  return dim.product([count, tiles, splits]);
}

/**
 * `key` and the next. One beyond the last repeats it. An even number of keys are clamped in pairs, so that one load
 * serves a mask.
 */
export function pairOfKeys({ writer, indices }: Emitter, keys: Dim): Index[] {
  const pairs = dim.exactDiv(keys, 2);
  if (!writer.specialised || typeof pairs !== 'number')
    return [0, 1].map((i) => indices.declare(`minimum<Int>(key + ${i}, keys - 1)`, 0, dim.sub(keys, 1)));
  const pair = indices.declare(`minimum<Int>(key >> 1, ${pairs - 1})`, 0, pairs - 1);
  return [0, 1].map((i) => shifted(scaled(pair, 2), i));
}
