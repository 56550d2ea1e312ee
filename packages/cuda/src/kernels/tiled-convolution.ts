// A convolution as a matmul on Tensor Cores, with the epilogue. Its rows are pixels, which each warp reads
// straight from the input, and its columns are filters, which a block shares. It suits contractions that memory bounds:
// those with few channels or few filters, and transposed convolutions whose windows tile their result.
//
// In a warp, thread 4g + t holds rows g and g + 8, and columns 2t and 2t + 1 of every eight. The inner axis and the
// columns are permuted to suit: a thread loads a unit of 8 or 16 bytes at a time, and stores neighbouring results.

import {
  alignUp,
  axesUpTo,
  bytesPer,
  type Dim,
  type Dims,
  dim,
  type Graph,
  isHalf,
  keyOf,
  type OpOf,
  reshape,
  type Shape,
  type Sliding,
  sameShape,
  sizeOf,
  slice,
  spatialOf,
  stridesOf,
  transpose,
  type Value,
} from '@sinter/core';
import { ContractionEmitter } from './contraction-results.js';
import { fixed, plus, scaled, shifted, variable, weighted } from './indices.js';
import { storageType } from './scalars.js';
import { ELEMENTS } from './tile-loads.js';
import { type Kernel, THREADS, type Writer } from './writer.js';

const WARPS = THREADS / 32;
/** The registers that a thread may spend on pixels and sums, so that two blocks fit in a multiprocessor. */
const MAX_HELD = 88;

/** The rows and columns that a warp computes. */
export interface WarpTile {
  readonly rows: 16 | 32;
  readonly columns: number;
}

/** A contraction as a plain convolution of its first input. */
interface Plain extends Sliding {
  readonly groups: number;
  readonly window: Shape;
  /** The batch and the windows' places, which are the rows, and their strides in the result. */
  readonly rows: readonly [Dims, Dims];
  readonly columns: readonly [Shape, Dims];
  /** [columns, window and channels]. */
  readonly weights: Value;
}

function plainOf({ op, dims, inputs: [x, filter] }: Value): Plain | undefined {
  if (op.kind !== 'conv' && op.kind !== 'convData') return undefined;
  const [window, steps, channels] = [spatialOf(filter.shape), stridesOf(dims), dim.pin(dims[dims.length - 1])];
  const dense = { ...op, window, rows: [dims.slice(0, -1), steps.slice(0, -1)], columns: [[channels], [1]] } as const;
  if (op.kind === 'conv') return { ...dense, weights: reshape(filter, [channels, -1]) };
  if (op.groups > 1) return undefined;
  const taps = sizeOf(window);
  if (op.strides.every((stride) => stride === 1)) {
    const pads = op.pads.map((pair, axis) => {
      const [before, after] = pair.map((count) => (window[axis] - 1) * op.dilations[axis] - count);
      return [before, after] as const;
    });
    const cube = reshape(filter, [-1, taps, channels]);
    const mirrored = slice(cube, [0, taps - 1, 0], cube.shape, [1, -1, 1]);
    return { ...dense, pads, weights: reshape(transpose(mirrored, [2, 1, 0]), [channels, -1]) };
  }
  const covered = spatialOf(x.dims).map((places, axis) => dim.mul(places, window[axis]));
  const tiles = sameShape(window, op.strides) && sameShape(covered, spatialOf(dims));
  if (!tiles || op.dilations.some((dilation) => dilation > 1) || op.pads.flat().some(Boolean)) return undefined;
  const ones = window.map(() => 1);
  return {
    ...op,
    window: ones,
    strides: ones,
    rows: [x.dims.slice(0, -1), [1, ...window].map((size, axis) => dim.mul(size, steps[axis]))],
    columns: [[...window, channels], steps.slice(1)],
    weights: transpose(reshape(filter, [-1, taps * channels]), [1, 0]),
  };
}

/** How many neighbouring results a thread stores at once. */
function runOf(contraction: Value, { groups, columns: [sizes] }: Plain): number {
  const [channels, columns] = [sizes[sizes.length - 1] / groups, sizeOf(sizes) / groups];
  let run = 16 / bytesPer(contraction.dtype);
  while (channels % run !== 0 || (run > 2 && 2 * run >= columns)) run /= 2;
  return run;
}

const channelBytesOf = (x: Value, groups: number): number => (x.shape[x.rank - 1] / groups) * bytesPer(x.dtype);

/** The tiles worth trying, best guess first. There are none if the kernel cannot compute `contraction`. */
export function warpTiles(contraction: Value): WarpTile[] {
  const [plain, [x]] = [plainOf(contraction), contraction.inputs];
  const allowed = isHalf(x.dtype) || (contraction.op as OpOf<'conv'>).math === 'tf32';
  if (!plain || !allowed || channelBytesOf(x, plain.groups) % 8 !== 0) return [];
  const [total, least] = [plain.weights.shape[0] / plain.groups, 4 * Math.max(2, runOf(contraction, plain))];
  const tileOf = (rows: WarpTile['rows'], most: number): WarpTile => ({
    rows,
    columns: alignUp(total / Math.ceil(total / most), least),
  });
  const all = dim.hint(dim.product(plain.rows[0])) * total < 2 ** 21 ? [] : [tileOf(32, 64), tileOf(32, 32)];
  all.push(tileOf(16, 32), tileOf(16, 96));
  return [...new Map(all.map((tile) => [keyOf(tile), tile])).values()];
}

class ConvolutionWriter {
  readonly blocks: Dim;
  private readonly writer: Writer;
  private readonly plain: Plain;
  private readonly x: Value;
  /** The 32-bit words of a unit, its elements, and the units along the inner axis. */
  private readonly words: number;
  private readonly lanes: number;
  private readonly units: number;
  /** The inner axis is taken in chunks of this many steps, and a step is four units. */
  private readonly steps: number;
  private readonly run: number;
  private readonly rowCount: Dim;
  private readonly columnCount: number;
  /** The rows of a thread. */
  private readonly held: number[];

  constructor(
    private readonly emitter: ContractionEmitter,
    private readonly contraction: Value,
    private readonly tile: WarpTile,
  ) {
    const { writer } = emitter;
    const plain = plainOf(contraction) as Plain;
    [this.writer, this.plain, this.x] = [writer, plain, contraction.inputs[0]];
    this.words = channelBytesOf(this.x, plain.groups) % 16 === 0 ? 4 : 2;
    this.lanes = (4 * this.words) / bytesPer(this.x.dtype);
    this.units = plain.weights.shape[1] / this.lanes;
    this.held = axesUpTo(tile.rows / 8);
    const room = (MAX_HELD - (tile.rows * tile.columns) / 32) / (this.held.length * this.words);
    const steps = Math.ceil(this.units / 4);
    this.steps = Math.ceil(steps / Math.ceil(steps / Math.min(8, Math.ceil(room))));
    this.run = runOf(contraction, plain);
    [this.rowCount, this.columnCount] = [dim.product(plain.rows[0]), plain.weights.shape[0] / plain.groups];
    const across = Math.ceil(this.columnCount / tile.columns);
    this.blocks = dim.mul(dim.ceilDiv(this.rowCount, WARPS * tile.rows), across * plain.groups);
    writer.line(`typedef Pack<u32, ${this.words}> Unit;
  __shared__ Unit filters[${tile.columns}][${4 * (this.steps | 1)}];
  const Int t = threadIdx.x % 4, g = threadIdx.x % 32 / 4, rows = ${writer.size(this.rowCount)};
  const Int left = block % ${across} * ${tile.columns}, group = block / ${across} % ${plain.groups};
  const Int top = ((Int)(block / ${across * plain.groups}) * ${WARPS} + threadIdx.x / 32) * ${tile.rows} + g;
  Accumulator sums[${tile.rows / 16}][${tile.columns / 8}] = {};`);
  }

  write(): void {
    const { writer, steps } = this;
    this.locateRows();
    writer.line('#pragma unroll 1');
    writer.block(`for (i32 start = 0; start < ${this.units}; start += ${4 * steps})`, () => {
      writer.line(`Unit pixels[${steps}][${this.held.length}] = {};`);
      for (const step of axesUpTo(steps)) writer.block('', () => this.loadPixels(step));
      if (this.units > 4 * steps) writer.line('__syncthreads();');
      this.loadFilters();
      writer.line('__syncthreads();');
      this.multiply();
    });
    this.store();
  }

  /** A row beyond the last repeats it, because every thread must take part in the contractions. */
  private rowAt(h: number) {
    return this.emitter.indices.declare(`minimum<Int>(top + ${8 * h}, rows - 1)`, 0, dim.sub(this.rowCount, 1));
  }

  private locateRows(): void {
    const { writer, plain, x } = this;
    const { indices } = this.emitter;
    for (const h of this.held) {
      const [sample, ...places] = indices.coordinates(this.rowAt(h), plain.rows[0]);
      const corner = places.map((place, axis) => shifted(scaled(place, plain.strides[axis]), -plain.pads[axis][0]));
      const group = variable('group', 0, plain.groups - 1);
      const steps = stridesOf(x.dims).with(-1, x.shape[x.rank - 1] / plain.groups);
      writer.line(`const Int corner${h} = ${indices.code(weighted([sample, ...corner, group], steps))};`);
      for (const [axis, at] of corner.entries()) writer.line(`const Int from${h}_${axis} = ${indices.code(at)};`);
    }
  }

  private loadPixels(step: number): void {
    const { writer, plain, x } = this;
    const { window, dilations, pads } = plain;
    const unitsInTap = this.units / sizeOf(window);
    writer.line(`const u32 unit = start + ${4 * step} + t, tap = unit / ${unitsInTap};`);
    const offsets = window.map((size, axis) => {
      writer.line(`const Int by${axis} = tap / ${stridesOf(window)[axis]} % ${size} * ${dilations[axis]};`);
      return `by${axis} * ${writer.size(stridesOf(x.dims)[1 + axis])}`;
    });
    writer.line(`const Int offset = ${offsets.join(' + ')} + unit % ${unitsInTap} * ${this.lanes};`);
    const unsigned = writer.indexType === 'i32' ? 'u32' : 'u64';
    for (const h of this.held) {
      const inside = pads.flatMap((pair, axis) =>
        Math.max(...pair) > 0 ? `((${unsigned})(from${h}_${axis} + by${axis}) < ${writer.size(x.dims[1 + axis])})` : [],
      );
      const tests = [`(unit < ${this.units})`, ...inside].join(' & ');
      writer.line(`if (${tests}) pixels[${step}][${h}] = *(const Unit*)(p0 + (corner${h} + offset));`);
    }
  }

  private loadFilters(): void {
    const { writer, emitter, plain, tile, lanes, columnCount } = this;
    const [units, run] = [4 * this.steps, Math.max(2, this.run)];
    const items = tile.columns * units;
    // Neighbouring threads read neighbouring weights.
    const [column, unit] =
      this.contraction.op.kind === 'conv'
        ? [`item / ${units}`, `item % ${units}`]
        : [`item % ${tile.columns}`, `item / ${tile.columns}`];
    writer.line('#pragma unroll');
    writer.block(`for (u32 turn = 0; turn < ${Math.ceil(items / THREADS)}; ++turn)`, () => {
      writer.line(`const u32 item = minimum<u32>(turn * ${THREADS} + threadIdx.x, ${items - 1});
      const i32 column = ${column}, unit = ${unit};
      const i32 slot = column / ${4 * run} * ${4 * run} + column % ${run} / 2 * 8
        + column / ${run} % 4 * 2 + column % 2;`);
      const at = [
        variable('group', 0, plain.groups - 1),
        emitter.indices.declare(`minimum<Int>(left + column, ${columnCount - 1})`, 0, columnCount - 1),
        emitter.indices.declare(`minimum<Int>(start + unit, ${this.units - 1})`, 0, this.units - 1),
      ];
      const first = weighted(at, [columnCount * this.units * lanes, this.units * lanes, lanes]);
      const names = emitter.emit(
        plain.weights,
        axesUpTo(lanes).map((lane) => shifted(first, lane)),
      );
      const elements = isHalf(this.x.dtype) ? names : names.map((name) => `__uint_as_float(to_tf32(${name}))`);
      writer.line(`union { Unit whole; ${storageType(this.x.dtype)} parts[${lanes}]; } loaded;`);
      emitter.store('loaded.parts', plain.weights, [fixed(0)], elements);
      writer.line(`if (turn * ${THREADS} + threadIdx.x < ${items})
        filters[slot][unit] = start + unit < ${this.units} ? loaded.whole : Unit{};`);
    });
  }

  private multiply(): void {
    const { writer, tile, words, x } = this;
    const type = Object.values(ELEMENTS).find(({ dtype }) => dtype === x.dtype)?.type;
    const word = (h: string, i: string): string =>
      isHalf(x.dtype) ? `pixels[s][${h}].at[${i}]` : `to_tf32(__uint_as_float(pixels[s][${h}].at[${i}]))`;
    const operands = ['i', 'i + 1'].flatMap((i) => [word('2 * m', i), word('2 * m + 1', i)]);
    writer.line(`#pragma unroll
    for (int s = 0; s < ${this.steps}; ++s) {
      LeftFragment<${type}> a[${tile.rows / 16}][${words / 2}];
#pragma unroll
      for (int k = 0, m = 0, i = 0; k < ${(tile.rows * words) / 32}; ++k, m = k / ${words / 2}, i = 2 * k % ${words})
        a[m][i / 2] = {{${operands.join(', ')}}};
#pragma unroll
      for (int n = 0; n < ${tile.columns / 8}; ++n) {
        const Unit b = filters[8 * n + g][4 * s + t];
#pragma unroll
        for (int k = 0; k < ${(tile.rows * words) / 32}; ++k) {
          const int m = k % ${tile.rows / 16}, i = k / ${tile.rows / 16};
          mma(sums[m][n], a[m][i], RightFragment<${type}>{{b.at[2 * i], b.at[2 * i + 1]}});
        }
      }
    }`);
  }

  private store(): void {
    const { emitter, plain, tile, run, columnCount } = this;
    const { indices } = emitter;
    const [own, runs] = [Math.max(2, run), columnCount / run];
    const sums = this.held.flatMap((h) => {
      const row = indices.strided(this.rowAt(h), ...plain.rows);
      return axesUpTo(tile.columns / 4 / run).map((i) => {
        const [set, within] = [Math.floor((i * run) / own), (i * run) % own];
        const at = `left / ${run} + ${(4 * set * own + within) / run} + t * ${own / run}`;
        const parts = [
          variable('group', 0, plain.groups - 1),
          indices.declare(`minimum<Int>(${at}, ${runs - 1})`, 0, runs - 1),
        ];
        return {
          position: plus(row, indices.strided(weighted(parts, [columnCount, run]), ...plain.columns)),
          names: axesUpTo(run).map((lane) => {
            const element = i * run + lane;
            return `sums[${h >> 1}][${element >> 1}][${2 * (h % 2) + (element % 2)}]`;
          }),
          tests: [`top + ${8 * h} < rows`, ...(columnCount % tile.columns === 0 ? [] : [`${at} < ${runs}`])],
        };
      });
    });
    emitter.storeSums(sums);
  }
}

/** One kernel for a step whose contraction has such tiles, and reads its operands from memory. */
export function tiledConvolutionKernel(body: Graph, tile: WarpTile, specialised: boolean): Kernel {
  const emitter = new ContractionEmitter(body, specialised);
  const { writer, contraction } = emitter;
  const convolution = new ConvolutionWriter(emitter, contraction, tile);
  writer.include('mma');
  convolution.write();
  writer.residentBlocks = 2;
  return emitter.finish(convolution.blocks);
}
