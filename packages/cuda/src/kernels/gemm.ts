// The kernel of include/gemm.cuh: a matmul or a convolution on Tensor Cores in 16 or 8 bits, with all the work of its step.

import {
  axesUpTo,
  bytesPer,
  contractionIn,
  type Dim,
  dim,
  float8Of,
  type Graph,
  isByteContraction,
  keyOf,
  type OpOf,
  reshape,
  sizeOf,
  spatialOf,
  stridesOf,
  type Value,
} from '@sinter/core';
import type { Capabilities } from '../discovery/capabilities.js';
import { ContractionEmitter, runFor, runsOf } from './contraction-results.js';
import { counter, fixed, scaled, weighted } from './indices.js';
import { ELEMENTS, precisionOf, writeLoader } from './tile-loads.js';
import type { Kernel } from './writer.js';

/** A stage has this many bytes of each row, in chunks of 16. */
const STAGE_BYTES = 128;
/** For aligning the stages. */
const SPARE_BYTES = 1024;
const MAX_STAGES = 4;

export interface GemmTile {
  /** A warp takes `stacked` fragments of 16 rows. */
  readonly warps: 4 | 8;
  readonly stacked: 1 | 2;
  readonly columns: 64 | 128 | 256;
  readonly stages: number;
  /** How many blocks share a multiprocessor, so that one's epilogue runs beside another's products. */
  readonly resident: number;
}

export const rowsOfTile = ({ warps, stacked }: Pick<GemmTile, 'warps' | 'stacked'>): number => 16 * warps * stacked;

function elementOf(contraction: Value): string | undefined {
  const [{ dtype }, right] = contraction.inputs;
  const float8 = float8Of(contraction);
  if (float8) return float8.every((format) => format === 'e4m3') ? 'E4m3' : undefined;
  if (isByteContraction(contraction)) return right.dtype === 'int8' ? (dtype === 'int8' ? 'Int8' : 'Uint8') : undefined;
  const precision = precisionOf(contraction);
  return precision && precision !== 'tf32' ? ELEMENTS[precision].type : undefined;
}

interface Sizes {
  readonly rows: Dim;
  readonly columns: number;
  /** The chunks of a pixel, or of a matmul's row, and those of the whole inner axis. */
  readonly chunks: number;
  readonly depth: number;
}

function sizesOf({ op, dims, inputs: [x, weights] }: Value): Sizes | undefined {
  const isPlain =
    op.kind === 'matmul' ? !op.transposeA && op.transposeB && dims[0] === 1 : op.kind === 'conv' && op.groups === 1;
  if (!isPlain || weights.symbolic) return undefined;
  const [chunks, columns] = [
    (weights.shape[weights.rank - 1] * bytesPer(x.dtype)) / 16,
    dim.pin(dims[dims.length - 1]),
  ];
  const depth = (weights.size * bytesPer(x.dtype)) / 16 / columns;
  return Number.isInteger(chunks) ? { rows: dim.product(dims.slice(0, -1)), columns, chunks, depth } : undefined;
}

/** [warps, stacked, columns], largest first. wgmma reads its operands where they lie, so its warps need share no loads. */
// biome-ignore format: a table
const SHAPES = {
  wgmma: [[8, 2, 128], [8, 1, 128], [8, 2, 64], [8, 1, 64], [4, 1, 128], [4, 1, 64]],
  mma: [[4, 2, 128], [4, 2, 64], [4, 1, 64]],
} as const;

/** The tiles worth trying, best guess first. There are none if the kernel cannot compute the step on that GPU. */
export function gemmTiles(body: Graph, gpu: Capabilities): GemmTile[] {
  const contraction = contractionIn(body) as Value;
  const [element, sizes] = [elementOf(contraction), sizesOf(contraction)];
  if (!element || !sizes || (element === 'E4m3' && !gpu.fp8) || (element === 'Bfloat' && !gpu.bf16)) return [];
  const turns = Math.ceil((16 * sizes.depth) / STAGE_BYTES);
  const tiles = SHAPES[gpu.architecture === 90 ? 'wgmma' : 'mma'].map(([warps, stacked, columns]): GemmTile => {
    const bytes = (rowsOfTile({ warps, stacked }) + columns) * STAGE_BYTES;
    const registers = 32 * warps * ((stacked * columns) / 2 + (stacked * columns > 64 ? 64 : 48));
    const fitting = (stages: number): number =>
      Math.floor(Math.min(gpu.sharedMemoryPerMultiprocessor / (stages * bytes + 2 * SPARE_BYTES), 2 ** 16 / registers));
    const room = Math.floor((gpu.sharedMemoryPerBlock - SPARE_BYTES) / bytes);
    let stages = Math.min(turns, MAX_STAGES, room);
    while (stages > 3 && fitting(stages) < fitting(3)) stages--;
    return { warps, stacked, columns, stages, resident: Math.max(1, fitting(stages)) };
  });
  // Larger tiles load less, and smaller ones waste less at the edges and in the last wave of blocks.
  const costOf = (tile: GemmTile): number => {
    const [rows, { columns }] = [rowsOfTile(tile), tile];
    const blocks = Math.ceil(dim.hint(sizes.rows) / rows) * Math.ceil(sizes.columns / columns);
    const own = turns * (rows * columns + 40 * (rows + columns)) + rows * columns * (tile.resident > 1 ? 1.5 : 4);
    return Math.ceil(blocks / gpu.multiprocessors) * own;
  };
  const usable = tiles.filter(({ stages }) => stages >= Math.min(turns, 2));
  return [...new Map(usable.sort((a, b) => costOf(a) - costOf(b)).map((tile) => [keyOf(tile), tile])).values()];
}

/** Declares a `Loader` of bytes, whose padding holds `fill`. */
function writeByteLoader(emitter: ContractionEmitter, name: string, matrix: Value, chunks: number, fill = 0): void {
  const { writer } = emitter;
  const header = '[&](Chunk* chunk, Int row, Int column, bool inside) INLINED';
  const from = `${emitter.pointerTo(matrix)} + (row * ${writer.ownSize(chunks)} + column) * 16`;
  const word = (): string => `(u32)${writer.ownSize(fill & 0xff)} * 0x01010101u`;
  const fetch =
    fill === 0
      ? `copy_async(chunk, ${from}, inside);`
      : `const u32 fill = ${word()};
      if (inside) copy_async(chunk, ${from}, true);
      else *chunk = {{fill, fill, fill, fill}};`;
  writer.line(`const auto ${name} = loader(${header} { ${fetch} }, ${header} {});`);
}

/** Declares `a`, which finds the pixel of `pixels` behind each chunk of a row. */
function writeGather(emitter: ContractionEmitter, { rows, chunks }: Sizes): void {
  const { writer, indices, contraction } = emitter;
  const [x, filter] = contraction.inputs;
  const op = contraction.op as OpOf<'conv' | 'matmul'>;
  const window = op.kind === 'conv' ? spatialOf(filter.shape) : [];
  writer.block('const auto gather = [&](auto visit, Chunk* to, Int within, Int chunk, bool inside) INLINED', () => {
    writer.line('const Int row = minimum<Int>(top + within, rows - 1);');
    if (
      op.kind === 'matmul' ||
      (sizeOf(window) === 1 && Math.max(...op.strides, ...op.pads.flat().map((n) => n + 1)) === 1)
    ) {
      writer.line('visit(to, row, chunk, inside);');
      return;
    }
    const [sample, ...places] = indices.coordinates(counter('row', rows), contraction.dims.slice(0, -1));
    const [steps, each] = [stridesOf(x.dims.slice(0, -1)), `(u32)${writer.ownSize(chunks)}`];
    const corner = indices.code(
      weighted([sample, ...places.map((place, axis) => scaled(place, op.strides[axis]))], steps),
    );
    writer.line(`const u32 tap = ${sizeOf(window) === 1 ? 0 : `(u32)chunk / ${each}`};`);
    const offsets = window.map((size, axis) => {
      writer.line(
        `const Int by${axis} = (Int)(tap / ${stridesOf(window)[axis]} % ${size} * ${op.dilations[axis]}) - ${op.pads[axis][0]};`,
      );
      const at = `${indices.code(scaled(places[axis], op.strides[axis]))} + by${axis}`;
      const unsigned = writer.indexType === 'i32' ? 'u32' : 'u64';
      if (Math.max(...op.pads[axis]) > 0)
        writer.line(`inside &= (${unsigned})(${at}) < ${writer.size(x.dims[1 + axis])};`);
      return `by${axis} * ${writer.size(steps[1 + axis])}`;
    });
    writer.line(
      `visit(to, inside ? opaque((Int)(${corner})) + opaque((Int)(${offsets.join(' + ')})) : 0, chunk - tap * ${each}, inside);`,
    );
  });
  writer.line(`;
  const auto a = loader([&](auto... given) INLINED { gather(pixels.fetch, given...); },
                        [&](auto... given) INLINED { gather(pixels.finish, given...); });`);
}

/** One kernel for a step that has such tiles. */
export function gemmKernel(body: Graph, tile: GemmTile, specialised: boolean): Kernel {
  const emitter = new ContractionEmitter(body, specialised);
  const { writer, contraction, output, indices } = emitter;
  const [x, weights] = contraction.inputs;
  const sizes = sizesOf(contraction) as Sizes;
  const { rows, columns, chunks, depth } = sizes;
  const [height, across] = [rowsOfTile(tile), Math.ceil(columns / tile.columns)];
  const steps = tile.stages === 1 ? Math.ceil(depth / 2) : STAGE_BYTES / 32;
  const run = Math.max(2, runFor(output, columns, tile.columns));
  const form = [elementOf(contraction), contraction.dtype === 'int32' ? 'i32' : 'float', 'Int'];
  writer.include('mma');
  writer.include('gemm');
  [writer.threads, writer.residentBlocks] = [32 * tile.warps, tile.resident];
  writer.line(`Gemm<${[...form, tile.warps, tile.stacked, tile.columns, run, tile.stages, steps]}> gemm;
  const u32 across = ${writer.ownSize(across)};
  const Int rows = ${writer.ownSize(rows)}, top = (Int)(block / across) * ${height}, left = block % across * ${tile.columns};
  const Int t = threadIdx.x % 4, own = top + gemm.warp_top() + threadIdx.x % 32 / 4;`);

  const precision = precisionOf(contraction);
  if (precision) {
    writeLoader(emitter, 'pixels', reshape(x, [1, dim.product(x.dims.slice(0, -1)), 8 * chunks]), fixed(0), precision);
    writeLoader(emitter, 'filters', reshape(weights, [1, columns, 8 * depth]), fixed(0), precision);
  } else {
    writeByteLoader(emitter, 'pixels', x, chunks, (contraction.op as OpOf<'conv'>).fill);
    writeByteLoader(emitter, 'filters', weights, depth);
  }
  writeGather(emitter, sizes);
  writer.line(`const auto b = loader([&](Chunk* to, Int within, Int chunk, bool inside) INLINED {
    filters.fetch(to, minimum<Int>(left + within, ${writer.ownSize(columns - 1)}), chunk, inside);
  }, [](auto...) INLINED {});`);

  const held = axesUpTo(2 * tile.stacked).map((h) => {
    const row = `own + ${64 * (h >> 1) + 8 * (h % 2)}`;
    return {
      position: scaled(indices.declare(`minimum<Int>(${row}, rows - 1)`, 0, dim.sub(rows, 1)), columns),
      tests: [`${row} < rows`],
      nameOf: (n: number, i: number) => `gemm.sums[${h >> 1}][${n}][${2 * (h % 2) + i}]`,
    };
  });
  const sets = runsOf(emitter, held, columns, tile.columns);
  emitter.prefetch(sets.flat(), tile.resident > 1 ? 64 : 128);
  const shared = writer.shared(tile.stages * (height + tile.columns) * STAGE_BYTES + SPARE_BYTES);
  writer.line(`gemm.multiply(${shared}, ${writer.ownSize(depth)}, a, b);`);
  for (const runs of sets) writer.block('', () => emitter.storeSums(runs));
  return emitter.finish(dim.mul(dim.ceilDiv(rows, height), across));
}
