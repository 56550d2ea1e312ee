// Attention for many queries: include/attention.cuh, with the loads, the score function and the stores of one step.
// Where few tiles of queries meet many keys, several blocks share a tile's keys, and a second kernel joins their results.

import {
  type AttendOperands,
  axesUpTo,
  bytesPer,
  type Dim,
  dim,
  type Graph,
  type OpOf,
  operandsOfAttend,
  stridesOf,
  type Value,
} from '@sinter/core';
import {
  columnOfRun,
  emitterFor,
  MAX_SHARED_BYTES,
  paddedHeadDim,
  paddedWidth,
  pairOfKeys,
  rowsOf,
  runOf,
  type Segments,
  WARPS,
  writePlace,
} from './attention-tiles.js';
import type { Emitter } from './emitter.js';
import { counter, type Index, scaled, weighted } from './indices.js';
import { ELEMENTS, writeLoader } from './tile-loads.js';
import { type Kernel, THREADS } from './writer.js';

/** Two blocks for each multiprocessor of a large GPU. */
const WANTED_BLOCKS = 264;
/** A block with fewer keys than this would spend more on its queries and its results than it saves. */
const MIN_SPLIT_KEYS = 256;
const MAX_SPLITS = 32;
/** After each row of a split's results come its highest score and its total, and padding. */
const TRAILER = 4;

export interface AttentionTiling {
  /** How many fragments of 16 queries a warp takes. With two, each load of a key serves twice the work. */
  readonly stacked: 1 | 2;
  /** The keys in a tile. */
  readonly keys: number;
  /** How many blocks share the keys of one tile of queries. */
  readonly splits: Dim;
}

function sharedBytesOf(attend: Value, stacked: number, keys: number): number {
  const { precision } = attend.op as OpOf<'attend'>;
  const headDim = paddedHeadDim(dim.pin(operandsOfAttend(attend).keys.dims[2]), precision);
  const width = paddedWidth(dim.pin(attend.dims[3]), precision);
  return bytesPer(ELEMENTS[precision].dtype) * (rowsOf(stacked) * headDim + keys * (headDim + width));
}

/**
 * The rows are tiled a segment at a time. Under bounds, a long head is a segment by itself, since a tile with the last
 * queries of one head and the first of the next would see every key.
 */
function segmentsOf(attend: Value, stacked: number): Segments {
  const { products, firstKey, lastKey } = operandsOfAttend(attend);
  const [[batches, rows], queries, tile] = [products.dims, attend.dims[1], rowsOf(stacked)];
  const choose = (all: number, own: number): number => (own >= 2 * tile ? own : all);
  const mayDiffer = (firstKey ?? lastKey) && rows !== queries;
  const length = mayDiffer ? dim.derive(`attentionSegment${tile}`, choose, [rows, queries], 1) : rows;
  const inBatch = mayDiffer ? dim.derive('attentionSegments', (all, each) => all / each, [rows, length], 1) : 1;
  return { length, count: dim.mul(batches, inBatch), tiles: dim.ceilDiv(length, tile) };
}

const splitsFor = (tiles: number, keys: number): number =>
  Math.max(1, Math.floor(Math.min(WANTED_BLOCKS / Math.max(tiles, 1), keys / MIN_SPLIT_KEYS, MAX_SPLITS)));

/** The tiling that suits a step. `stacked` is taken only if registers and shared memory allow it. */
export function attentionTiling(attend: Value, wanted?: 1 | 2): AttentionTiling {
  const [batches, rows, keyCount] = attend.inputs[0].dims;
  const work = dim.mul(dim.mul(batches, dim.ceilDiv(rows, rowsOf(2))), dim.ceilDiv(keyCount, 2 * MIN_SPLIT_KEYS));
  const isSmall = dim.provesAtMost(rows, rowsOf(1)) || dim.provesLess(work, WANTED_BLOCKS / 2);
  const canStack = dim.pin(attend.dims[3]) <= 128 && sharedBytesOf(attend, 2, 32) <= MAX_SHARED_BYTES;
  const stacked = canStack ? (wanted ?? (isSmall ? 1 : 2)) : 1;
  const keys = [64, 32].find((count) => sharedBytesOf(attend, stacked, count) <= MAX_SHARED_BYTES) ?? 16;
  const { count, tiles } = segmentsOf(attend, stacked);
  const isShort = dim.provesLess(keyCount, 2 * MIN_SPLIT_KEYS);
  const splits = isShort ? 1 : dim.derive('attentionSplits', splitsFor, [dim.mul(count, tiles), keyCount], 1);
  return { stacked, keys, splits };
}

/** A kernel that is not specialised serves a first request, and only until tuning. Small tiles compile in half the time. */
function firstTiling(attend: Value): AttentionTiling {
  const tiling = attentionTiling(attend, 1);
  return { ...tiling, keys: Math.min(tiling.keys, 32) };
}

/** Stores `count` of the `sums`, divided by `total`, from `column` on. `row` counts the rows of all the matrices. */
function storeResults(
  emitter: Emitter,
  pointer: string,
  attend: Value,
  row: Index,
  column: Index,
  count: number,
): void {
  const [samples, queries, heads] = attend.dims;
  const isZero = { none: 'false', empty: 'total == 0', nan: '!(total > 0)' }[(attend.op as OpOf<'attend'>).zeroRows];
  const [sample, head, query] = emitter.indices.coordinates(row, [samples, heads, queries]);
  const first = weighted([sample, query, head, column], stridesOf(attend.dims));
  const scale = emitter.writer.variable('const float', '1 / total');
  const results = axesUpTo(count).map((i) => emitter.result(`${isZero} ? 0 : sums[${i}] * ${scale}`, attend.dtype));
  emitter.store(pointer, attend, [first], results);
}

function writeRowOperands(emitter: Emitter, operands: AttendOperands, batch: Index): void {
  const { writer } = emitter;
  const rows = operands.products.dims[1];
  writer.block('UNROLLED(h, attention.kHeld)', () => {
    const row = emitter.indices.declare('attention.row(h)', 0, dim.sub(rows, 1));
    const [first, last, sink] = [operands.firstKey, operands.lastKey, operands.sink].map(
      (value) => value && emitter.emit(value, [weighted([batch, row], [rows, 1])]),
    );
    if (first) writer.line(`attention.firstKey[h] = minimum<Int>(maximum<Int>(${first}, 0), keys);`);
    if (last) writer.line(`attention.lastKey[h] = minimum<Int>(maximum<Int>(${last}, -1), keys - 1);`);
    if (sink) writer.line(`if (split == 0) attention.add_sink(h, ${sink});`);
  });
}

function writeScore(emitter: Emitter, { products, scores }: AttendOperands, batch: Index): void {
  const { writer } = emitter;
  const [, rows, keys] = products.dims;
  writer.block('const auto score = [&](float* pair, Int row, Int key) INLINED', () => {
    const positions = pairOfKeys(emitter, keys).map((key) =>
      weighted([batch, counter('row', rows), key], stridesOf(products.dims)),
    );
    // Clamped positions may coincide, but only where the second is not used. The products keep all their bits.
    const names = [1, 0].map((i) => writer.variable('const float', `pair[${i}]`));
    emitter.bind(products, positions.toReversed(), names);
    for (const [i, name] of emitter.emit(scores, positions).entries()) writer.line(`pair[${i}] = ${name};`);
  });
  writer.line(';');
}

function writeStores(emitter: Emitter, [attend, logSumExp]: readonly Value[], batch: Index, splits: Dim): void {
  const { writer } = emitter;
  const [[batches, rows], width, output] = [attend.inputs[0].dims, dim.pin(attend.dims[3]), emitter.parameters.length];
  const run = runOf((attend.op as OpOf<'attend'>).precision);
  const row = weighted([batch, counter('row', rows)], [rows, 1]);
  const eachRun = (condition: string, body: () => void): void => {
    const lambda = `[&](float (&sums)[${run}], Int row, Int column, float top, float total) INLINED`;
    writer.block(`if (${condition}) attention.each_run(${lambda}`, body);
    writer.line(');');
  };
  if (!dim.provesLess(1, splits)) {
    eachRun('splits == 1', () => {
      storeResults(emitter, `p${output}`, attend, row, columnOfRun(emitter, width, run), run);
      if (logSumExp) writer.line(`if (column == 0) p${output + 1}[${emitter.indices.code(row)}] = top + logf(total);`);
    });
  }
  if (splits === 1) return;
  eachRun('splits > 1', () => {
    const place = `(Int)split * ${writer.ownSize(dim.mul(batches, rows))} + ${emitter.indices.code(row)}`;
    writer.line(`float* const part = p${output + 1} + (${place}) * ${width + TRAILER};
    *(Pack<float, ${run}>*)(part + column) = {{${axesUpTo(run).map((i) => `sums[${i}]`)}}};
    if (column == 0) *(Pack<float, 2>*)(part + ${width}) = {{top, total}};`);
  });
}

function tilesKernel(graph: Graph, specialised: boolean, tiling: AttentionTiling): Kernel {
  const [attend] = graph.outputs;
  const { precision } = attend.op as OpOf<'attend'>;
  const operands = operandsOfAttend(attend);
  const { queries, keys, values, firstKey, lastKey } = operands;
  const emitter = emitterFor(graph, specialised);
  const { writer } = emitter;
  writer.threads = 32 * WARPS;
  const blocks = writePlace(writer, operands.products.dims, segmentsOf(attend, tiling.stacked), tiling);
  const batch = counter('batch', keys.dims[0]);
  const sizes = [WARPS, tiling.stacked, tiling.keys, dim.pin(keys.dims[2]), dim.pin(values.dims[2])];
  const shared = writer.shared(sharedBytesOf(attend, tiling.stacked, tiling.keys));
  writer.line(`Attention<${ELEMENTS[precision].type}, Int, ${sizes}> attention(${shared}, firstRow, endRow, keys);`);
  writeRowOperands(emitter, operands, batch);
  for (const [name, matrices] of Object.entries({ q: queries, k: keys, v: values }))
    writeLoader(emitter, name, matrices, batch, precision);
  writeScore(emitter, operands, batch);
  writer.line(`attention.attend<${Boolean(firstKey ?? lastKey)}>(split, splits, q, k, v, score);`);
  writeStores(emitter, graph.outputs, batch, tiling.splits);
  const buffers = [...graph.parameters, ...graph.outputs].map(({ dtype }) => dtype);
  return { ...writer.finish(tiling.splits === 1 ? buffers : [...buffers, 'float32'], blocks), reversible: false };
}

/** A thread joins four columns of a row. `rows` is 0 in a run whose keys are not split. */
function joinKernel(graph: Graph, specialised: boolean, splits: Dim, rows: Dim): Kernel {
  const [attend] = graph.outputs;
  const [[batches, inBatch], width, output] = [attend.inputs[0].dims, dim.pin(attend.dims[3]), graph.parameters.length];
  const emitter = emitterFor(graph, specialised);
  const { writer } = emitter;
  const [quarters, pitch] = [width / 4, width + TRAILER];
  writer.line(`const Int thread = (Int)block * ${THREADS} + threadIdx.x, rows = ${writer.ownSize(rows)};
  const Int row = thread / ${quarters}, quarter = thread % ${quarters};
  if (row >= rows) return;
  float sums[4] = {};
  const float total = join_splits<${width}, Int>(sums, p1 + row * ${pitch}, 4 * quarter, ${writer.ownSize(splits)}, rows * ${pitch});`);
  const row = counter('row', dim.mul(batches, inBatch));
  storeResults(emitter, 'p0', attend, row, scaled(counter('quarter', quarters), 4), 4);
  return writer.finish([attend.dtype, 'float32'], dim.ceilDiv(dim.mul(rows, quarters), THREADS), [output, output + 1]);
}

/** Kernels for the step of an `attend`, and the bytes of scratch that they need. With a `logSumExp`, no keys are split. */
export function attentionKernels(
  graph: Graph,
  specialised: boolean,
  tiling = (specialised ? attentionTiling : firstTiling)(graph.outputs[0]),
): { kernels: Kernel[]; scratch: Dim } {
  const [attend] = graph.outputs;
  const splits = graph.outputs.length > 1 ? 1 : tiling.splits;
  const first = tilesKernel(graph, specialised, { ...tiling, splits });
  if (splits === 1) return { kernels: [first], scratch: 0 };
  const [batches, inBatch] = attend.inputs[0].dims;
  const rows = dim.product([batches, inBatch, dim.derive('isSplit', (count) => Number(count > 1), [splits])]);
  const scratch = dim.product([splits, rows, 4 * (dim.pin(attend.dims[3]) + TRAILER)]);
  return { kernels: [first, joinKernel(graph, specialised, splits, rows)], scratch };
}
