// The kernels of include/halo.cuh: a convolution with no stride and few filters, and its filter's gradient.

import {
  alignUp,
  axesUpTo,
  bytesPer,
  cast,
  contractionIn,
  type Graph,
  keyOf,
  padAxis,
  parameter,
  reduce,
  reshape,
  type Shape,
  sizeOf,
  spatialOf,
  stridesOf,
  type Value,
} from '@sinter/core';
import type { Capabilities } from '../discovery/capabilities.js';
import { ContractionEmitter, runFor, runsOf } from './contraction-results.js';
import { fusedKernel } from './fused.js';
import { counter, fixed, weighted } from './indices.js';
import { ELEMENTS, precisionOf, type TensorCorePrecision, writeLoader } from './tile-loads.js';
import type { Kernel } from './writer.js';

/** With more than this of both channels and filters, a matmul's tiles reuse their loads well enough. */
const MAX_FEW = 64;
/** Fewer multiplications than this take little longer than a launch. */
const MIN_WORK = 1 << 24;
const MAX_WINDOW = 7;

/** Sizes along two or three axes, as [depth, height, width]. */
const inVolume = (sizes: readonly number[], fill: number): Shape => [fill, ...sizes].slice(-3);

interface Geometry {
  readonly precision: TensorCorePrecision;
  readonly window: Shape;
  readonly before: Shape;
  readonly image: Shape;
  readonly places: Shape;
  readonly samples: number;
  readonly channels: number;
  readonly filters: number;
}

function geometryOf(contraction: Value): Geometry | undefined {
  const { op, rank, inputs } = contraction;
  const precision = precisionOf(contraction);
  if ((op.kind !== 'conv' && op.kind !== 'convFilter') || !precision || rank < 4) return undefined;
  if (op.groups > 1 || Math.max(...op.strides, ...op.dilations) > 1 || inputs.some(({ symbolic }) => symbolic))
    return undefined;
  const [filter, y] = op.kind === 'conv' ? [inputs[1], contraction] : [contraction, inputs[1]];
  const [window, image, places] = [filter, inputs[0], y].map(({ shape }) => inVolume(spatialOf(shape), 1));
  const before = inVolume(
    op.pads.map(([count]) => count),
    0,
  );
  const [samples, channels, filters] = [y.shape[0], filter.shape[rank - 1], filter.shape[0]];
  return Math.max(...window) > MAX_WINDOW
    ? undefined
    : { precision, window, before, image, places, samples, channels, filters };
}

const hasTensorCores = ({ precision }: Geometry, gpu: Capabilities): boolean => precision === 'fp16' || gpu[precision];

/** Whether timing one of these kernels on a step is worth its compilation. */
export function mayGainByHalo(body: Graph): boolean {
  const { window, places, samples, channels, filters } = geometryOf(contractionIn(body) as Value) as Geometry;
  const work = samples * sizeOf(places) * sizeOf(window) * channels * filters;
  return work >= MIN_WORK && (Math.max(channels, filters) <= MAX_FEW || Math.min(channels, filters) <= MAX_FEW / 2);
}

/** Declares a `Loader` with a row for each pixel, or for each tap of each filter. */
function writeRowLoader(emitter: ContractionEmitter, name: string, x: Value, precision: TensorCorePrecision): void {
  const channels = x.shape[x.rank - 1];
  const lacking = alignUp(channels, 16 / bytesPer(x.dtype)) - channels;
  writeLoader(emitter, name, padAxis(reshape(x, [1, -1, channels]), -1, 0, lacking), fixed(0), precision);
}

function emitterFor(body: Graph): ContractionEmitter {
  const emitter = new ContractionEmitter(body, true);
  emitter.writer.include('mma');
  emitter.writer.include('halo');
  return emitter;
}

/** Declares the `sample`, `z`, `y` and `x` of box number `index`, and gives the number of boxes. */
function writeBox(emitter: ContractionEmitter, index: string, { samples, places }: Geometry, box: Shape): number {
  const counts = [samples, ...places.map((size, axis) => Math.ceil(size / box[axis]))];
  const [sample, z, y, x] = stridesOf(counts).map(
    (step, i) => `(Int)(${index} / ${step} % ${counts[i]}) * ${box[i - 1] ?? 1}`,
  );
  emitter.writer.line(`const Int sample = ${sample}, z = ${z}, y = ${y}, x = ${x};`);
  return sizeOf(counts);
}

export interface HaloTile {
  readonly warps: number;
  /** The planes of a block, and the lines of a warp. */
  readonly deep: number;
  readonly lines: number;
  readonly filters: number;
  readonly resident: number;
}

const boxOf = ({ warps, deep, lines }: Omit<HaloTile, 'resident'>): Shape => [deep, (warps / deep) * lines, 16];

const sharedBytesOf = (tile: Omit<HaloTile, 'resident'>, window: Shape): number =>
  32 * (sizeOf(boxOf(tile).map((size, axis) => size + window[axis] - 1)) + 2 * window[1] * window[2] * tile.filters);

/** The tiles worth trying for a convolution, best guess first. There are none if the kernel cannot compute it. */
export function haloTiles(body: Graph, gpu: Capabilities): HaloTile[] {
  const contraction = contractionIn(body) as Value;
  const geometry = contraction.op.kind === 'conv' ? geometryOf(contraction) : undefined;
  if (!geometry || !hasTensorCores(geometry, gpu)) return [];
  const { window, places, channels } = geometry;
  // A slab of 32 bytes would be mostly padding.
  if (sizeOf(window) === 1 || channels * bytesPer(contraction.dtype) < 16) return [];
  const filters = geometry.filters <= 16 ? 16 : 32;
  const shapes = [
    { warps: 4, lines: 8, filters },
    { warps: 8, lines: 4, filters },
    { warps: 4, lines: 4, filters: geometry.filters > 32 ? 64 : filters },
    { warps: 4, lines: 2, filters },
  ];
  const tiles = shapes.flatMap((shape) => {
    const tile = { ...shape, deep: window[0] > 1 ? 4 : 1 };
    const bytes = sharedBytesOf(tile, window);
    const registers = (tile.filters * (2 * tile.lines + window[1])) / 4 + 16;
    const covered = boxOf(tile).map((size, axis) => alignUp(places[axis], size));
    const fitting = Math.min(gpu.sharedMemoryPerMultiprocessor / (bytes + 1024), 2 ** 11 / (tile.warps * registers), 4);
    const wastes = sizeOf(covered) > 2 * sizeOf(places) && tile.lines > 2;
    return bytes > gpu.sharedMemoryPerBlock || wastes ? [] : { ...tile, resident: Math.max(1, Math.floor(fitting)) };
  });
  return [...new Map(tiles.map((tile) => [keyOf(tile), tile])).values()];
}

/** One kernel for a convolution's step that has such tiles. */
export function haloKernel(body: Graph, tile: HaloTile): Kernel {
  const emitter = emitterFor(body);
  const { writer, contraction, output, indices } = emitter;
  const geometry = geometryOf(contraction) as Geometry;
  const { precision, window, before, image, places, samples, channels, filters } = geometry;
  const across = Math.ceil(filters / tile.filters);
  const run = Math.max(2, runFor(output, filters, tile.filters));
  [writer.threads, writer.residentBlocks] = [32 * tile.warps, tile.resident];
  const form = [ELEMENTS[precision].type, 'Int', tile.warps, tile.deep, tile.lines, tile.filters, run, ...window];
  writer.line(`HaloConvolution<${form}> halo;
  const Int left = block % ${across} * ${tile.filters}, t = threadIdx.x % 4;`);
  const boxes = writeBox(emitter, `block / ${across}`, geometry, boxOf(tile));
  writeRowLoader(emitter, 'pixels', contraction.inputs[0], precision);
  writeRowLoader(emitter, 'weights', contraction.inputs[1], precision);
  const corner = ['z', 'y', 'x'].map((name, axis) => `${name} - ${before[axis]}`);
  const [shared, chunks] = [
    writer.shared(sharedBytesOf(tile, window)),
    Math.ceil((channels * bytesPer(contraction.dtype)) / 16),
  ];
  writer.line(`halo.convolve(${shared}, {${image}}, sample, ${corner}, ${chunks}, left, ${filters}, pixels, weights);`);
  for (const line of axesUpTo(tile.lines)) {
    writer.block('', () => {
      const rows = [0, 1].map((h) => {
        const at = ['z + halo.warp_plane()', `y + halo.warp_line() + ${line}`, `x + threadIdx.x % 32 / 4 + ${8 * h}`];
        const clamped = at.map((code, axis) =>
          indices.declare(`minimum<Int>(${code}, ${places[axis] - 1})`, 0, places[axis] - 1),
        );
        return {
          position: weighted([counter('sample', samples), ...clamped], stridesOf([samples, ...places, filters])),
          tests: at.flatMap((code, axis) =>
            places[axis] % boxOf(tile)[axis] === 0 ? [] : `${code} < ${places[axis]}`,
          ),
          nameOf: (n: number, i: number) => `halo.sums[${line}][${n}][${2 * h + i}]`,
        };
      });
      emitter.storeSums(runsOf(emitter, rows, filters, tile.filters).flat());
    });
  }
  return emitter.finish(boxes * across);
}

/** How many blocks of the gradient's kernel a multiprocessor can hold. */
const RESIDENT = 4;
/** A warp keeps 8 registers for each tap. */
const MAX_TAPS = 9;

/** With fewer results than this, adding up the blocks' shares is a good part of the time. */
const FEW_PLACES = 1 << 18;

export interface HaloGradientTile {
  /** Of a box. */
  readonly lines: number;
  /** How many blocks there are for each multiprocessor. */
  readonly blocks: number;
}

/** The tiles worth trying for a filter's gradient. There are none if the kernel cannot compute it. */
export function haloGradientTiles({ outputs: [contraction] }: Graph, gpu: Capabilities): HaloGradientTile[] {
  const geometry = contraction.op.kind === 'convFilter' ? geometryOf(contraction) : undefined;
  if (!geometry || !hasTensorCores(geometry, gpu)) return [];
  const { samples, places } = geometry;
  const heights = [16, 12, 8].filter((lines) => alignUp(places[1], lines) <= alignUp(places[1], 8));
  const fewer = samples * sizeOf(places) < FEW_PLACES ? [{ lines: heights[0], blocks: RESIDENT / 2 }] : [];
  return [...heights.map((lines) => ({ lines, blocks: RESIDENT })), ...fewer];
}

/** Blocks sum their shares of the boxes into the scratch, and a second kernel adds those up, always in one order. */
export function haloGradientKernels(
  body: Graph,
  { lines, blocks }: HaloGradientTile,
  gpu: Capabilities,
): { kernels: Kernel[]; scratch: number } {
  const emitter = emitterFor(body);
  const { writer, contraction, parameters } = emitter;
  const geometry = geometryOf(contraction) as Geometry;
  const { precision, window, before, image, places, samples, channels, filters } = geometry;
  const [x, dy] = contraction.inputs;
  const [ownFilters, ownChannels] = [filters, channels].map((count) => (count <= 16 ? 16 : 32));
  const [rows, wide] = [window[1] * window[2] <= MAX_TAPS ? window[1] : 1, 32 / bytesPer(x.dtype)];
  const parts = [Math.ceil(filters / ownFilters), Math.ceil(channels / ownChannels), window[0], window[1] / rows];
  const boxes = samples * places[0] * Math.ceil(places[1] / lines) * Math.ceil(places[2] / wide);
  const splits = Math.max(1, Math.min(boxes, Math.floor((blocks * gpu.multiprocessors) / sizeOf(parts))));
  const sharing = 1024 / (ownFilters * ownChannels);
  const [filter, channel, plane, row] = stridesOf(parts).map((step, i) => `block / ${step} % ${parts[i]}`);
  [writer.threads, writer.residentBlocks] = [128, RESIDENT];
  writer.line(`HaloGradient<${[ELEMENTS[precision].type, 'Int', lines, ownFilters, ownChannels, rows, window[2]]}> halo;
  const Int filter = ${filter} * ${ownFilters}, channel = ${channel} * ${ownChannels}, plane = ${plane}, row = ${row};
  const Int split = block / ${sizeOf(parts)};`);
  writeRowLoader(emitter, 'image', x, precision);
  writeRowLoader(emitter, 'gradient', dy, precision);
  const padded = (count: number): number => (count + 8) * bytesPer(x.dtype);
  const shared = writer.shared(
    lines * wide * padded(ownFilters) + (lines + rows - 1) * (wide + window[2] - 1) * padded(ownChannels),
  );
  writer.line('#pragma unroll 1');
  writer.block(`for (u32 box = split; box < ${boxes}; box += ${splits})`, () => {
    writeBox(emitter, 'box', geometry, [1, lines, wide]);
    const by = `{plane - ${before[0]}, row - ${before[1]}, ${-before[2]}}`;
    const place = `sample, z, y, x, channel, ${channels}, filter, ${filters}`;
    writer.line(`halo.add_box(${shared}, {${image}}, {${places}}, ${by}, ${place}, image, gradient);`);
  });
  const { size } = contraction;
  writer.line(`float* const sums = p${parameters.length} + (i64)(split * ${sharing} + halo.warp_share()) * ${size};
  halo.each_sum([&](float sum, Int down, Int across, Int k, Int c) INLINED {
    const Int tap = (plane * ${window[1]} + row + down) * ${window[2]} + across;
    if (filter + k < ${filters} && channel + c < ${channels}) sums[((filter + k) * ${sizeOf(window)} + tap) * ${channels} + channel + c] = sum;
  });`);
  const [output, scratch] = [parameters.length, parameters.length + 1];
  const dtypes = [...parameters.map(({ dtype }) => dtype), 'float32' as const];
  const first = writer.finish(dtypes, splits * sizeOf(parts), [...parameters.keys(), scratch]);
  const partial = parameter({ shape: [splits * sharing, size], dtype: 'float32' });
  const total = fusedKernel(
    { parameters: [partial], outputs: [cast(reduce('sum', partial, [0]), contraction.dtype)] },
    true,
  );
  return {
    kernels: [
      { ...first, reversible: false },
      { ...total, operands: [scratch, output] },
    ],
    scratch: 4 * partial.size,
  };
}
