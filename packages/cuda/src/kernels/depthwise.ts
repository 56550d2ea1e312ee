// A depthwise convolution, or its gradient for the input, with the epilogue. A thread keeps the filters of a few
// neighbouring channels in registers and computes a tile of pixels, loading each pixel under the tile once.

import {
  alignUp,
  axesUpTo,
  bytesPer,
  type Dim,
  dim,
  float8Of,
  type Graph,
  keyOf,
  type OpOf,
  type Shape,
  sizeOf,
  spatialOf,
  stridesOf,
  type Value,
} from '@sinter/core';
import { ContractionEmitter, type Sums } from './contraction-results.js';
import { counter, type Index, scaled, shifted, variable, weighted } from './indices.js';
import { computeType, fromStorage, storageType } from './scalars.js';
import { type Kernel, THREADS } from './writer.js';

type DepthwiseOp = OpOf<'conv' | 'convData'>;

/** The registers that a thread may spend on weights, and on sums. */
const MAX_WEIGHTS = 128;
const MAX_SUMS = 64;
/** Bounds the source, in which every product is written out. */
const MAX_PRODUCTS = 1600;
/** With fewer threads than this, a smaller tile finishes sooner. */
const WANTED_THREADS = 1 << 15;
/** A warp takes this many tiles of fewer channels, as the filters of many channels fill many lines of the cache. */
const TILES_TOGETHER = 4;

/** What one thread computes: `lanes` channels of a block of pixels. */
export interface DepthwiseTiling {
  readonly lanes: number;
  readonly tile: Shape;
}

/** Every list of coordinates within `shape`, in row-major order. */
const pointsIn = (shape: Shape): number[][] =>
  shape.reduce<number[][]>(
    (points, size) => points.flatMap((point) => Array.from({ length: size }, (_, i) => [...point, i])),
    [[]],
  );

/** The tilings worth trying, best guess first. There are none unless `contraction` has one filter for each channel. */
export function depthwiseTilings(contraction: Value): DepthwiseTiling[] {
  const { op, dims, dtype, numel } = contraction;
  if ((op.kind !== 'conv' && op.kind !== 'convData') || dtype === 'float64' || float8Of(contraction)) return [];
  const [x, filter] = contraction.inputs;
  const [channels, places] = [op.groups, spatialOf(dims)];
  if (channels === 1 || filter.shape[0] !== channels || filter.shape.at(-1) !== 1) return [];
  const taps = filter.size / channels;
  let widest = 16 / bytesPer(x.dtype);
  while (widest > 1 && (channels % widest !== 0 || widest * taps > MAX_WEIGHTS)) widest /= 2;

  const tilingOf = (lanes: number, rows: number, columns: number): DepthwiseTiling => {
    const wanted = places.length === 1 ? [rows * columns] : [1, rows, columns].slice(-places.length);
    const even = places.map((length, axis) =>
      dim.isSymbolic(length) ? wanted[axis] : Math.ceil(length / Math.ceil(length / wanted[axis])),
    );
    // A gradient's tiles must all meet the same taps.
    const tile = op.kind === 'conv' ? even : even.map((length, axis) => alignUp(length, op.strides[axis]));
    return { lanes: Math.min(lanes, widest), tile };
  };
  const all = [tilingOf(4, 2, 4), tilingOf(8, 2, 2), tilingOf(4, 4, 4), tilingOf(4, 1, 2), tilingOf(4, 1, 1)];
  const sumsOf = ({ lanes, tile }: DepthwiseTiling): number => lanes * sizeOf(tile);
  const fitting = [...new Map(all.map((tiling) => [keyOf(tiling), tiling])).values()].filter(
    (tiling) => taps <= MAX_WEIGHTS && sumsOf(tiling) <= MAX_SUMS && sumsOf(tiling) * taps <= MAX_PRODUCTS,
  );
  const full = fitting.filter((tiling) => dim.hint(numel) / sumsOf(tiling) >= WANTED_THREADS);
  return [...full, ...fitting.slice(-2).filter((tiling) => !full.includes(tiling))].slice(0, 4);
}

/** For each pixel that a tile reads, its place from the tile's first, and the outputs and taps that it serves. */
function footprintOf(op: DepthwiseOp, window: Shape, tile: Shape) {
  const pixels = new Map<string, { place: number[]; uses: { output: number; tap: number }[] }>();
  for (const [output, at] of pointsIn(tile).entries()) {
    for (const [tap, by] of pointsIn(window).entries()) {
      const place = at.map((i, axis) => {
        const reach = by[axis] * op.dilations[axis] - op.pads[axis][0];
        return op.kind === 'conv' ? i * op.strides[axis] + reach : (i - reach) / op.strides[axis];
      });
      if (!place.every(Number.isInteger)) continue;
      const pixel = pixels.get(`${place}`) ?? { place, uses: [] };
      pixel.uses.push({ output, tap });
      pixels.set(`${place}`, pixel);
    }
  }
  return [...pixels.values()].sort((a, b) => a.place.map((i, axis) => i - b.place[axis]).find(Boolean) ?? 0);
}

/** A thread's tile and its weights. Along each axis, the tile starts at `to` in the result and at `from` in the image. */
export class DepthwiseThread extends ContractionEmitter {
  readonly op: DepthwiseOp;
  readonly window: Shape;
  private readonly weights: readonly string[];
  private readonly vector: Index;
  private readonly blocks: Dim;

  constructor(
    body: Graph,
    private readonly tiling: DepthwiseTiling,
    specialised: boolean,
    threads = THREADS,
  ) {
    super(body, specialised);
    const [{ writer, contraction }, { lanes, tile }] = [this, tiling];
    const op = contraction.op as DepthwiseOp;
    const [x, filter] = contraction.inputs;
    const own = (size: Dim): string => writer.ownSize(size);
    const [places, window] = [spatialOf(contraction.dims), spatialOf(filter.shape)];
    const counts = places.map((length, axis) => dim.ceilDiv(length, tile[axis]));
    const [vectors, tiles, taps] = [op.groups / lanes, dim.product([x.dims[0], ...counts]), sizeOf(window)];
    const together = [8, 6, 7, 5, 4].find((count) => vectors % count === 0) ?? vectors;

    writer.threads = threads;
    writer.line(`typedef ${writer.indexType === 'i32' ? 'u32' : 'u64'} Count;
  const Count together = ${own(together)}, sets = ${own(vectors / together)};
  const Count thread = (Count)block * ${threads} + threadIdx.x;
  const Count team = thread / together, set = team / ${TILES_TOGETHER};
  const Int vector = set % sets * together + thread % together;
  Count rest = set / sets * ${TILES_TOGETHER} + team % ${TILES_TOGETHER};
  if (rest >= ${own(tiles)}) return;`);
    for (const axis of [...tile.keys()].reverse()) {
      const step = op.kind === 'conv' ? tile[axis] * op.strides[axis] : tile[axis] / op.strides[axis];
      writer.line(`const Count count${axis} = ${own(counts[axis])}, length${axis} = ${own(x.dims[1 + axis])};
  const Int to${axis} = rest % count${axis} * ${tile[axis]}, from${axis} = rest % count${axis} * ${step};
  const Int stride${axis} = ${own(stridesOf(x.dims)[1 + axis])}, places${axis} = ${own(places[axis])};
  rest /= count${axis};`);
    }
    const corner = tile.map((_, axis) => `from${axis} * stride${axis}`).join(' + ');
    writer.line(`const Int sample = rest;
  const auto* const corner = p0 + (sample * ${own(stridesOf(x.dims)[0])} + ${corner} + vector * ${lanes});`);

    [this.op, this.window, this.vector] = [op, window, variable('vector', 0, vectors - 1)];
    const runOf = (first: number) => axesUpTo(lanes).map((i) => shifted(scaled(this.vector, lanes * taps), first + i));
    this.weights = axesUpTo(taps).flatMap((run) => this.emit(filter, runOf(run * lanes)));
    this.blocks = dim.ceilDiv(dim.mul(dim.roundUp(tiles, TILES_TOGETHER), vectors), threads);
  }

  /** Declares a sum for each lane. */
  zeros(): string[] {
    return axesUpTo(this.tiling.lanes).map(() => this.writer.variable(computeType(this.contraction.dtype), '0'));
  }

  /** Whether the image reaches this far from the tile's first pixel along an axis. */
  isInside(by: number | string, axis: number): string {
    return this.writer.constant('bool', `(Count)(from${axis} + ${by}) < length${axis}`);
  }

  /** Declares the pixel at `place` from the tile's first, as it is stored. One that `isHeld` is a `Held` of that. */
  loadPixel(place: readonly (number | string)[], isHeld = false): string {
    const { writer, op } = this;
    const [type, { lanes }] = [storageType(this.contraction.inputs[0].dtype), this.tiling];
    const fill = op.kind === 'conv' && op.fill ? `(${type})${writer.ownSize(op.fill)}` : undefined;
    const inside = place.map((by, axis) => this.isInside(by, axis));
    const offset = place.map((by, axis) => `(${by}) * stride${axis}`).join(' + ');
    const [pack, kept] = [`Pack<${type}, ${lanes}>`, isHeld ? 'held' : ''];
    const pixel = writer.variable('auto', `${kept}(${pack}${fill ? `{{${new Array(lanes).fill(fill)}}}` : '{}'})`);
    writer.line(`if (${inside.join(' & ')}) ${pixel} = ${kept}(*(const ${pack}*)(corner + (${offset})));`);
    return pixel;
  }

  /** Adds a pixel's products with some taps, each to its own sums. */
  accumulate(pixel: string, uses: readonly { sums: readonly string[]; tap: number }[]): void {
    const { writer, contraction, weights } = this;
    const [type, taps] = [`const ${computeType(contraction.dtype)}`, sizeOf(this.window)];
    for (const lane of axesUpTo(this.tiling.lanes)) {
      const element = writer.variable(type, fromStorage(`${pixel}.at[${lane}]`, contraction.inputs[0].dtype));
      writer.line(
        uses.map(({ sums, tap }) => `${sums[lane]} += ${element} * ${weights[lane * taps + tap]};`).join(' '),
      );
    }
  }

  /** Sums as those of the result's pixel `at` the tile's first. */
  sumsAt(at: readonly (number | string)[], names: readonly string[]): Sums {
    const { dims } = this.contraction;
    const [places, { lanes, tile }] = [spatialOf(dims), this.tiling];
    const coordinates = at.map((by, axis) =>
      typeof by === 'number' && this.writer.specialised && dim.isMultiple(places[axis], tile[axis])
        ? shifted(variable(`to${axis}`, 0, dim.sub(places[axis], tile[axis])), by)
        : this.indices.declare(`minimum<Int>(to${axis} + ${by}, places${axis} - 1)`, 0, dim.sub(places[axis], 1)),
    );
    return {
      position: weighted([counter('sample', dims[0]), ...coordinates, this.vector], stridesOf(dims).with(-1, lanes)),
      names,
      tests: at.flatMap((by, axis) => (by === 0 ? [] : `to${axis} + ${by} < places${axis}`)),
    };
  }

  kernel(): Kernel {
    return this.finish(this.blocks);
  }
}

/** One kernel for a step whose contraction has such tilings, and reads its operands from memory. */
export function depthwiseKernel(body: Graph, tiling: DepthwiseTiling, specialised: boolean): Kernel {
  const thread = new DepthwiseThread(body, tiling, specialised);
  const points = pointsIn(tiling.tile);
  const sums = points.map(() => thread.zeros());
  for (const { place, uses } of footprintOf(thread.op, thread.window, tiling.tile)) {
    const own = uses.map(({ output, tap }) => ({ sums: sums[output], tap }));
    thread.accumulate(thread.loadPixel(place), own);
  }
  thread.storeSums(points.map((at, output) => thread.sumsAt(at, sums[output])));
  return thread.kernel();
}
