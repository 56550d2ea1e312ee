// A depthwise convolution, or its gradient for the input, with the epilogue. A thread keeps the filters of a few
// neighbouring channels in registers and computes a tile of pixels, loading each pixel under the tile once.

import {
  alignUp,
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
import { ContractionEmitter } from './contraction-results.js';
import { counter, shifted, variable, weighted } from './indices.js';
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

/** One kernel for a step whose contraction has such tilings, and reads its operands from memory. */
export function depthwiseKernel(body: Graph, { lanes, tile }: DepthwiseTiling, specialised: boolean): Kernel {
  const emitter = new ContractionEmitter(body, specialised);
  const { writer, indices, contraction } = emitter;
  const op = contraction.op as DepthwiseOp;
  const [x, filter] = contraction.inputs;
  const own = (size: Dim): string => writer.ownSize(size);
  const [batch, places, window] = [x.dims[0], spatialOf(contraction.dims), spatialOf(filter.shape)];
  const counts = places.map((length, axis) => dim.ceilDiv(length, tile[axis]));
  const [vectors, tiles, taps] = [op.groups / lanes, dim.product([batch, ...counts]), sizeOf(window)];
  const together = [8, 6, 7, 5, 4].find((count) => vectors % count === 0) ?? vectors;

  writer.line(`typedef ${writer.indexType === 'i32' ? 'u32' : 'u64'} Count;
  const Count together = ${own(together)}, sets = ${own(vectors / together)};
  const Count thread = (Count)block * ${THREADS} + threadIdx.x;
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

  const vector = variable('vector', 0, vectors - 1);
  const runOf = (first: number) =>
    Array.from({ length: lanes }, (_, i) => shifted(weighted([vector], [lanes * taps]), first + i));
  const weights = Array.from({ length: taps }, (_, run) => emitter.emit(filter, runOf(run * lanes))).flat();
  const sum = computeType(contraction.dtype);
  const sums = pointsIn(tile).map(() => Array.from({ length: lanes }, () => writer.variable(sum, '0')));
  const fill = op.kind === 'conv' && op.fill ? `(${storageType(x.dtype)})${writer.ownSize(op.fill)}` : undefined;
  const pack = `Pack<${storageType(x.dtype)}, ${lanes}>`;
  for (const { place, uses } of footprintOf(op, window, tile)) {
    const inside = place.map((by, axis) => writer.constant('bool', `(Count)(from${axis} + ${by}) < length${axis}`));
    const offset = place.map((by, axis) => `${by} * stride${axis}`).join(' + ');
    const pixel = writer.variable(pack, fill ? `{{${new Array(lanes).fill(fill)}}}` : '{}');
    writer.line(`if (${inside.join(' & ')}) ${pixel} = *(const ${pack}*)(corner + (${offset}));`);
    for (let lane = 0; lane < lanes; lane++) {
      const element = writer.variable(`const ${sum}`, fromStorage(`${pixel}.at[${lane}]`, x.dtype));
      writer.line(
        uses.map(({ output, tap }) => `${sums[output][lane]} += ${element} * ${weights[lane * taps + tap]};`).join(' '),
      );
    }
  }

  const runs = pointsIn(tile).map((at, output) => {
    const coordinates = at.map((by, axis) =>
      specialised && dim.isMultiple(places[axis], tile[axis])
        ? shifted(variable(`to${axis}`, 0, dim.sub(places[axis], tile[axis])), by)
        : indices.declare(`minimum<Int>(to${axis} + ${by}, places${axis} - 1)`, 0, dim.sub(places[axis], 1)),
    );
    const steps = stridesOf(contraction.dims).with(-1, lanes);
    return {
      position: weighted([counter('sample', batch), ...coordinates, vector], steps),
      names: sums[output],
      tests: at.flatMap((by, axis) => (by === 0 ? [] : `to${axis} + ${by} < places${axis}`)),
    };
  });
  emitter.storeSums(runs);
  return emitter.finish(dim.ceilDiv(dim.mul(dim.roundUp(tiles, TILES_TOGETHER), vectors), THREADS));
}
