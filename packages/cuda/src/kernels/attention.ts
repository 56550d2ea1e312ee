// Attention in one kernel. A block's warps either share the keys and take different queries, or, when that would leave
// most of the GPU idle, share the queries and take different keys.

import type { Graph, Value } from '@sinter/core';
import { dim } from '@sinter/core';
import { AttentionWarp, type TileReader, WARP_ROWS } from './attention-warp.js';
import { Emitter } from './emitter.js';
import { extentsOf, indexTypeFor } from './fused.js';
import { variable, weighted } from './indices.js';
import { type Kernel, THREADS, Writer } from './writer.js';

const WARPS = THREADS / 32;
/** With fewer blocks than this, or so few queries that most warps would have none, the warps share the queries. */
const MIN_BLOCKS = 64;
const FEW_QUERIES = 2 * WARP_ROWS;

/** Declares a tile in shared memory, whose rows are padded so that loads spread over all banks, and reads it. */
function sharedTile({ writer, emitter }: AttentionWarp, name: string, rows: number, pitch: number): TileReader {
  writer.line(`__shared__ Pack<u32, 4> ${name}[${rows}][${pitch / 4}];`);
  return (key, first, count) => {
    const address = `(const u32*)${name}[${key}] + ${emitter.indices.code(first)}`;
    const pack = writer.variable(`const Pack<u32, ${count}>`, `*(const Pack<u32, ${count}>*)(${address})`);
    return Array.from({ length: count }, (_, i) => `${pack}.at[${i}]`);
  };
}

function fillTile(warp: AttentionWarp, name: string, rows: number, matrices: Value): void {
  const { writer } = warp;
  const quarters = matrices.shape[2] / 4;
  warp.unrolled('turn', Math.ceil((rows * quarters) / THREADS), () => {
    writer.line(
      `const Int item = turn * ${THREADS} + threadIdx.x, key = item / ${quarters}, quarter = item % ${quarters};`,
    );
    writer.block((rows * quarters) % THREADS === 0 ? '' : `if (key < ${rows})`, () => {
      const first = weighted([variable('quarter', 0, quarters - 1)], [4]);
      writer.line(`${name}[key][quarter] = {{${warp.read(matrices, 'start + key', first, 4)}}};`);
    });
  });
}

function shareKeys(warp: AttentionWarp, pointer: string): void {
  const { writer, depth, width, run } = warp;
  const isSmall = depth + width <= 128;
  // With few enough registers for two blocks, one computes while the other waits for its tile.
  if (isSmall) writer.residentBlocks = 2;
  // A tile's keys and values must fit in 48 KB.
  const tile = isSmall ? 64 : 32;
  const keys = sharedTile(warp, 'keyTile', tile, depth + (depth % 32 === 0 ? 16 : 0));
  const values = sharedTile(warp, 'valueTile', tile, width + 4);
  warp.loadQueries();
  writer.block(`for (Int start = 0; start < keys; start += ${tile})`, () => {
    writer.line('if (start > 0) __syncthreads();');
    fillTile(warp, 'keyTile', tile, warp.keys);
    fillTile(warp, 'valueTile', tile, warp.values);
    writer.line('__syncthreads();');
    warp.takeTile(tile, keys, values);
  });
  warp.joinTotals();
  warp.unrolled('e', width / (8 * run), (e) => {
    const column = weighted([e, variable('t', 0, 3)], [8 * run, 2 * run]);
    for (const h of [0, 1]) warp.store(pointer, `g + ${8 * h}`, column, warp.mixedIn(h), `total[${h}]`);
  });
}

function shareQueries(warp: AttentionWarp, pointer: string): void {
  const { writer, width, run } = warp;
  const tile = 16;
  const direct =
    (matrices: Value): TileReader =>
    (key, first, count) =>
      warp.read(matrices, `start + ${key}`, first, count);
  warp.loadQueries();
  writer.block(`for (Int round = 0; round < keys; round += ${WARPS * tile})`, () => {
    writer.line(`const Int start = round + warp * ${tile};`);
    warp.takeTile(tile, direct(warp.keys), direct(warp.values));
  });
  warp.joinTotals();

  // The warps' sums meet in shared memory, a group of columns at a time. Each thread finishes two of them.
  const [group, pairs] = [8 * run, 4 * run];
  writer.line(`__shared__ float tops[${WARPS}][${WARP_ROWS}], totals[${WARPS}][${WARP_ROWS}];
  __shared__ Pack<float, ${2 * run}> parts[${WARPS}][${WARP_ROWS}][4];
  if (t == 0) for (int h = 0; h < 2; ++h) tops[warp][g + 8 * h] = top[h], totals[warp][g + 8 * h] = total[h];
  __syncthreads();
  const Int row = threadIdx.x / ${pairs} % ${WARP_ROWS}, pair = threadIdx.x % ${pairs};
  float highest = -INFINITE, shares[${WARPS}], whole = 0;`);
  warp.unrolled('w', WARPS, () => writer.line('highest = fmaxf(highest, tops[w][row]);'));
  warp.unrolled('w', WARPS, () =>
    writer.line(`shares[w] = quick_exp(tops[w][row] - (highest == -INFINITE ? 0 : highest));
    whole += shares[w] * totals[w][row];`),
  );
  warp.unrolled('e', width / group, (e) => {
    writer.line('if (e > 0) __syncthreads();');
    for (const h of [0, 1]) writer.line(`parts[warp][g + ${8 * h}][t] = {{${warp.mixedIn(h)}}};`);
    writer.line(`__syncthreads();
    float sums[2] = {};`);
    warp.unrolled('w', WARPS, () =>
      writer.line(`for (int i = 0; i < 2; ++i) sums[i] += shares[w] * ((const float*)parts[w][row])[2 * pair + i];`),
    );
    writer.block(`if (threadIdx.x < ${WARP_ROWS * pairs})`, () =>
      warp.store(
        pointer,
        'row',
        weighted([e, variable('pair', 0, pairs - 1)], [group, 2]),
        ['sums[0]', 'sums[1]'],
        'whole',
      ),
    );
  });
}

const fillsGpu = (batches: number, queries: number): boolean =>
  queries > FEW_QUERIES && batches * Math.ceil(queries / (WARPS * WARP_ROWS)) >= MIN_BLOCKS;

/** One kernel for a step whose output is an `attend`. Its buffers are the parameters, then that. */
export function attentionKernel(graph: Graph, specialised: boolean, sharesKeys: boolean): Kernel {
  const { parameters, outputs } = graph;
  const [attend] = outputs;
  const [batches, queries] = attend.inputs[0].dims;
  const rows = sharesKeys ? WARPS * WARP_ROWS : WARP_ROWS;
  const writer = new Writer(specialised, indexTypeFor(extentsOf(graph)));
  (sharesKeys ? shareKeys : shareQueries)(
    new AttentionWarp(new Emitter(writer, parameters), attend, rows),
    `p${parameters.length}`,
  );
  const dtypes = [...parameters, attend].map(({ dtype }) => dtype);
  return writer.finish(dtypes, dim.mul(batches, dim.ceilDiv(queries, rows)));
}

/** The kernel that suits the step's sizes. If those are symbolic it is both, and each run gives one of them no blocks. */
export function attentionKernels(graph: Graph, specialised: boolean): Kernel[] {
  const [batches, queries] = graph.outputs[0].inputs[0].dims;
  const fills = dim.provesAtMost(queries, FEW_QUERIES)
    ? 0
    : dim.derive('fillsGpu', (a, b) => Number(fillsGpu(a, b)), [batches, queries]);
  if (typeof fills === 'number') return [attentionKernel(graph, specialised, fills > 0)];
  return [true, false].map((sharesKeys) => {
    const kernel = attentionKernel(graph, specialised, sharesKeys);
    return { ...kernel, blocks: dim.mul(kernel.blocks, sharesKeys ? fills : dim.sub(1, fills)) };
  });
}
